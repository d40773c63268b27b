// silversmith on Azure Functions (Flex Consumption). docs/reference/azure.md explains each parameter.
targetScope = 'resourceGroup'

@description('The start of every resource name: lower-case letters and digits')
@minLength(3)
@maxLength(11)
param name string = 'silversmith'
param location string = resourceGroup().location

@description('A container of your own to use as raw. Files are taken OUT OF it, unless keepRaw is set')
param existingRaw {
  account: string
  container: string
  @description('Such as incoming/')
  prefix: string?
  @description('Of the account, if it is another')
  resourceGroup: string?
  @description('The system topic that the account already has, with its system-assigned identity turned on')
  systemTopic: string?
}?
@description('Leave uploads in raw, which the app may then only read')
param keepRaw bool = false

@description('NCRONTAB, in UTC: six fields, seconds first')
param sweepSchedule string = '0 */15 * * * *'
param mergeSchedule string = '0 5/15 * * * *'
param enableExtract bool = false
param extractSchedule string = '0 0 * * * *'
param enableLoad bool = false
param loadSchedule string = '0 10/15 * * * *'

@description('Environment variables to fill from the vault. ORDERS_DB comes from the secret ORDERS-DB')
param secrets string[] = []
@description('The object id of a person or group that may publish, upload, replay and set secrets')
param operatorId string = ''
@description('A subnet delegated to Microsoft.App/environments, for a database in a virtual network')
param subnetId string = ''

@allowed([512, 2048, 4096])
param memoryMB int = 2048
@minValue(40)
@maxValue(1000)
param maximumInstances int = 40
@description('For old versions and kept originals')
@minValue(1)
param retentionDays int = 90
@minValue(30)
@maxValue(730)
param logRetentionDays int = 30
@description('Who is told of alerts')
param alertEmail string = ''

var suffix = take(uniqueString(resourceGroup().id, name), 9)
var outputs = ['silver', 'error', 'csv', 'state', 'parquet']
var roles = loadJsonContent('roles.json')
var rawPrefix = existingRaw.?prefix ?? ''
var raw = {
  account: existingRaw.?account ?? '${name}data${suffix}'
  container: existingRaw.?container ?? 'raw'
  prefix: empty(rawPrefix) || endsWith(rawPrefix, '/') ? rawPrefix : '${rawPrefix}/'
  resourceGroup: existingRaw.?resourceGroup ?? resourceGroup().name
}
var blobHost = 'blob.${environment().suffixes.storage}'
var dataUrl = 'https://${name}data${suffix}.${blobHost}'
// The command line needs these too. Without SILVERSMITH_KEEP_RAW, its `sweep` would empty a raw that is to be kept.
var storageSettings = union(toObject(outputs, it => 'SILVERSMITH_${toUpper(it)}', it => '${dataUrl}/${it}'), {
  SILVERSMITH_RAW: 'https://${raw.account}.${blobHost}/${raw.container}/${replace(uriComponent(raw.prefix), '%2F', '/')}'
  SILVERSMITH_KEEP_RAW: keepRaw ? 'true' : ''
  SILVERSMITH_CONFIG: '${dataUrl}/config/silversmith.toml'
})

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location
}

module data 'data.bicep' = {
  name: '${name}-data'
  params: {
    name: '${name}data${suffix}'
    location: location
    containers: concat(outputs, ['config'], existingRaw == null ? ['raw'] : [])
    retentionDays: retentionDays
    operatorId: operatorId
  }
}

var dataGrants = [for it in outputs: { container: it, role: roles.blobContributor }]

module dataAccess 'container-role.bicep' = [
  for grant in concat(dataGrants, [{ container: 'config', role: roles.blobReader }]): {
    name: '${name}-access-${grant.container}'
    params: {
      account: data.outputs.name
      container: grant.container
      role: grant.role
      principalId: identity.properties.principalId
    }
  }
]

module rawAccess 'container-role.bicep' = {
  name: '${name}-access-raw'
  scope: resourceGroup(raw.resourceGroup)
  params: {
    account: raw.account
    container: raw.container
    // extract writes to raw.
    role: keepRaw && !enableExtract ? roles.blobReader : roles.blobContributor
    principalId: identity.properties.principalId
  }
  dependsOn: [data]
}

module monitoring 'monitoring.bicep' = {
  name: '${name}-monitoring'
  params: { name: name, location: location, retentionDays: logRetentionDays, email: alertEmail }
}

module app 'app.bicep' = {
  name: '${name}-app'
  params: {
    name: '${name}-${suffix}'
    hostAccountName: '${name}host${suffix}'
    location: location
    identityName: identity.name
    memoryMB: memoryMB
    maximumInstances: maximumInstances
    subnetId: subnetId
    secrets: secrets
    operatorId: operatorId
    insightsName: monitoring.outputs.insightsName
    settings: union(storageSettings, {
      // Younger uploads are left to their own events.
      SILVERSMITH_MIN_AGE_SECONDS: '900'
      SWEEP_SCHEDULE: sweepSchedule
      MERGE_SCHEDULE: mergeSchedule
      EXTRACT_SCHEDULE: extractSchedule
      LOAD_SCHEDULE: loadSchedule
      'AzureWebJobs.extract.Disabled': enableExtract ? 'false' : 'true'
      'AzureWebJobs.load.Disabled': enableLoad ? 'false' : 'true'
      'AzureWebJobs.load_all.Disabled': enableLoad ? 'false' : 'true'
    })
  }
  dependsOn: [dataAccess, rawAccess]
}

module ingestEvents 'events.bicep' = {
  name: '${name}-events-ingest'
  scope: resourceGroup(raw.resourceGroup)
  params: {
    name: '${name}-${suffix}-ingest'
    account: raw.account
    container: raw.container
    prefix: raw.prefix
    existingTopic: existingRaw.?systemTopic ?? ''
    queueAccountId: app.outputs.hostAccountId
    queue: 'ingest'
  }
}

module loadEvents 'events.bicep' = if (enableLoad) {
  name: '${name}-events-load'
  params: {
    name: '${name}-${suffix}-load'
    account: data.outputs.name
    container: 'csv'
    // An account has one system topic at most.
    existingTopic: existingRaw == null ? ingestEvents.outputs.topic : ''
    queueAccountId: app.outputs.hostAccountId
    queue: 'load'
  }
}

output app string = app.outputs.name
output vault string = app.outputs.vaultName
output dataAccount string = data.outputs.name
output variables string[] = [for it in items(storageSettings): '${it.key}=${it.value}']
