// Puts a message on a queue for each blob that arrives under a prefix. It is deployed beside the account.

param name string
param account string
param container string
param prefix string = ''
param existingTopic string
param queueAccountId string
param queue string

var eventTypes = ['Microsoft.Storage.BlobCreated', 'Microsoft.Storage.BlobRenamed', 'Microsoft.Storage.BlobTierChanged']
// These create the empty blob with which an upload begins.
var uploadStarts = ['CreateFile', 'SftpCreate']

resource source 'Microsoft.Storage/storageAccounts@2023-01-01' existing = {
  name: account
}

module newTopic 'topic.bicep' = if (empty(existingTopic)) {
  name: '${name}-topic'
  params: { name: account, location: source.location, accountId: source.id }
}

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' existing = {
  name: empty(existingTopic) ? account : existingTopic
}

module sender 'queue-sender.bicep' = {
  name: '${name}-sender'
  scope: resourceGroup(split(queueAccountId, '/')[4])
  params: {
    account: last(split(queueAccountId, '/'))
    queue: queue
    principalId: empty(existingTopic) ? newTopic.outputs.principalId : topic.identity.principalId
  }
}

resource toQueue 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = {
  parent: topic
  name: name
  properties: {
    eventDeliverySchema: 'EventGridSchema'
    filter: {
      includedEventTypes: eventTypes
      subjectBeginsWith: '/blobServices/default/containers/${container}/blobs/${prefix}'
      isSubjectCaseSensitive: true
      advancedFilters: [{ operatorType: 'StringNotIn', key: 'data.api', values: uploadStarts }]
    }
    deliveryWithResourceIdentity: {
      identity: { type: 'SystemAssigned' }
      destination: { endpointType: 'StorageQueue', properties: { resourceId: queueAccountId, queueName: queue } }
    }
  }
  dependsOn: [sender]
}

output topic string = topic.name
