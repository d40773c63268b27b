// The storage account that holds the data: private, versioned, and closed to account keys.

param name string
param location string
param containers array
param retentionDays int
param operatorId string

var roles = loadJsonContent('roles.json')
// These can be rebuilt from silver, and a busy merged table is rewritten every few minutes.
var rebuildable = ['csv/', 'parquet/', 'state/merge/']
var keptCopies = ['state/replaced/', 'state/originals/']
var afterADay = { delete: { daysAfterCreationGreaterThan: 1 } }
var afterRetention = { delete: { daysAfterCreationGreaterThan: retentionDays } }
var expiries = [
  { name: 'rebuildableVersions', actions: { version: afterADay }, prefixes: rebuildable }
  { name: 'versions', actions: { version: afterRetention }, prefixes: map(containers, it => '${it}/') }
  { name: 'keptCopies', actions: { baseBlob: afterRetention }, prefixes: keptCopies }
]

resource account 'Microsoft.Storage/storageAccounts@2023-01-01' = {
  name: name
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowBlobPublicAccess: false
    allowSharedKeyAccess: false
    minimumTlsVersion: 'TLS1_2'
    supportsHttpsTrafficOnly: true
  }

  resource blobs 'blobServices' = {
    name: 'default'
    properties: { isVersioningEnabled: true, containerDeleteRetentionPolicy: { enabled: true, days: 7 } }

    resource container 'containers' = [for it in containers: { name: it }]
  }

  resource lifecycle 'managementPolicies' = {
    name: 'default'
    properties: {
      policy: {
        rules: [
          for expiry in expiries: {
            name: expiry.name
            type: 'Lifecycle'
            enabled: true
            definition: {
              filters: { blobTypes: ['blockBlob'], prefixMatch: expiry.prefixes }
              actions: expiry.actions
            }
          }
        ]
      }
    }
  }
}

resource operator 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(operatorId)) {
  name: guid(account.id, operatorId, roles.blobContributor)
  scope: account
  properties: {
    principalId: operatorId
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.blobContributor)
  }
}

output name string = account.name
