// Application Insights, and alerts on what the handler and the Functions host log there.

param name string
param location string
param retentionDays int
param email string

var alerts = [
  {
    name: 'rejections'
    description: 'Files were set aside. `silversmith errors` says which, and why.'
    query: 'traces | where message startswith \'{"metrics":\' | where tolong(parse_json(message).metrics.Rejections) > 0'
  }
  {
    name: 'poison'
    description: 'A message failed five times and went to a poison queue. The timers keep trying its file.'
    query: 'traces | where message has "MaxDequeueCount" and message contains "-poison"'
  }
  {
    name: 'failures'
    description: 'A timer failed. Its error is in the traces.'
    query: 'requests | where success == false and name in ("sweep", "merge", "extract", "load_all")'
  }
]

resource workspace 'Microsoft.OperationalInsights/workspaces@2022-10-01' = {
  name: '${name}-logs'
  location: location
  properties: { sku: { name: 'PerGB2018' }, retentionInDays: retentionDays }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: name
  location: location
  kind: 'web'
  properties: { Application_Type: 'web', WorkspaceResourceId: workspace.id }
}

resource people 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: name
  location: 'global'
  properties: {
    enabled: true
    groupShortName: take(name, 12)
    emailReceivers: empty(email) ? [] : [{ name: 'email', emailAddress: email, useCommonAlertSchema: true }]
  }
}

resource rules 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in alerts: {
    name: '${name}-${alert.name}'
    location: location
    properties: {
      description: alert.description
      enabled: true
      severity: 2
      scopes: [insights.id]
      evaluationFrequency: 'PT15M'
      // An invocation is dated by its start, and may take 15 minutes.
      windowSize: 'PT45M'
      autoMitigate: true
      skipQueryValidation: true
      criteria: { allOf: [{ query: alert.query, timeAggregation: 'Count', operator: 'GreaterThan', threshold: 0 }] }
      actions: { actionGroups: [people.id] }
    }
  }
]

output insightsName string = insights.name
