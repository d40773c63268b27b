// A storage account's system topic. It is a module because the account's location is known only during deployment.

param name string
param location string
param accountId string

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' = {
  name: name
  location: location
  identity: { type: 'SystemAssigned' }
  properties: { source: accountId, topicType: 'Microsoft.Storage.StorageAccounts' }
}

output principalId string = topic.identity.principalId
