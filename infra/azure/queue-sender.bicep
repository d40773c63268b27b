// Lets an identity add messages to one queue.

param account string
param queue string
param principalId string

var roles = loadJsonContent('roles.json')

resource target 'Microsoft.Storage/storageAccounts/queueServices/queues@2023-01-01' existing = {
  name: '${account}/default/${queue}'
}

resource assignment 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(target.id, principalId, roles.queueSender)
  scope: target
  properties: {
    principalId: principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.queueSender)
  }
}
