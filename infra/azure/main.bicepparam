// Every deployment sets all parameters, so keep yours here. docs/reference/azure.md lists them.
using 'main.bicep'

param operatorId = readEnvironmentVariable('OPERATOR_ID', '')
param alertEmail = ''
