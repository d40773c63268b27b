// Gives an identity a role on one container.

param account string
param container string
param role string
param principalId string

resource target 'Microsoft.Storage/storageAccounts/blobServices/containers@2023-01-01' existing = {
  name: '${account}/default/${container}'
}

resource assignment 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(target.id, principalId, role)
  scope: target
  properties: {
    principalId: principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
  }
}
