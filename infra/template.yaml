AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: silversmith, from messy JSON to silver, CSV, Parquet and SQL
# `sam deploy` expands YAML's anchors and merges before CloudFormation sees them.
Metadata: {cfn-lint: {config: {ignore_checks: [W1100, W1101]}}}

# docs/guides/aws.md explains each parameter.
Parameters:
  Architecture: {Type: String, Default: x86_64, AllowedValues: [x86_64, arm64], Description: As in make package}
  ExistingRawBucket:
    {Type: String, Default: "", Description: "A bucket to take files OUT OF, unless KeepRaw. Empty creates one",
     AllowedPattern: '[\w.-]*', ConstraintDescription: "must be a bucket's name, not its URL or ARN"}
  ExistingRawPrefix:
    {Type: String, Default: "", Description: "Such as incoming/. Empty is the whole bucket",
     AllowedPattern: '([^*?$/]+/)*', ConstraintDescription: "must be folders that each end in one /, without * ? or $"}
  KeepRaw:
    {Type: String, Default: "false", AllowedValues: ["true", "false"],
     Description: Leaves uploads in raw and takes each once. No role may then delete there}
  SweepSchedule: {Type: String, Default: rate(15 minutes)}
  MergeSchedule: {Type: String, Default: rate(15 minutes)}
  MemoryMB: {Type: Number, Default: 1769, MinValue: 512, MaxValue: 10240, Description: 1769 is one processor}
  IngestConcurrency: {Type: Number, Default: 100, MinValue: 2, MaxValue: 1000}
  EnableExtract: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  ExtractSchedule: {Type: String, Default: rate(1 hour)}
  ExtractSecretArns: &SecretArns
    {Type: String, Default: "", Description: Secrets that extract may read,
     AllowedPattern: '(arn:[^,\s]+(,arn:[^,\s]+)*)?', ConstraintDescription: "must be ARNs, with commas and no spaces"}
  EnableLoad: {Type: String, Default: "false", AllowedValues: ["true", "false"]}
  LoadSchedule: {Type: String, Default: rate(1 hour), Description: For CSVs whose events were lost}
  LoadConcurrency: {Type: Number, Default: 2, MinValue: 2, MaxValue: 1000}
  LoadSecretArns: {<<: *SecretArns, Description: Secrets that load may read}
  LoadSubnetIds: &Ids
    {Type: String, Default: "", Description: For a database in a VPC,
     AllowedPattern: '(subnet-\w+(,subnet-\w+)*)?', ConstraintDescription: "must be ids, with commas and no spaces"}
  LoadSecurityGroupIds: {<<: *Ids, AllowedPattern: '(sg-\w+(,sg-\w+)*)?'}
  RetentionDays: {Type: Number, Default: 90, MinValue: 1, Description: For old versions and kept originals}
  LogRetentionDays: {Type: Number, Default: 30, AllowedValues: [1, 7, 14, 30, 90, 180, 365, 731, 1827, 3653]}
  AlarmEmail: {Type: String, Default: "", Description: Who is told of alarms}

Rules:
  PrefixNeedsItsBucket:
    RuleCondition: !Equals [!Ref ExistingRawBucket, ""]
    Assertions:
      - {Assert: !Equals [!Ref ExistingRawPrefix, ""], AssertDescription: ExistingRawPrefix needs ExistingRawBucket}
  SubnetsNeedASecurityGroup:
    RuleCondition: !Not [!Equals [!Ref LoadSubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref LoadSecurityGroupIds, ""]]
        AssertDescription: LoadSubnetIds needs LoadSecurityGroupIds
  SecurityGroupsNeedASubnet:
    RuleCondition: !Equals [!Ref LoadSubnetIds, ""]
    Assertions:
      - {Assert: !Equals [!Ref LoadSecurityGroupIds, ""], AssertDescription: LoadSecurityGroupIds needs LoadSubnetIds}

Conditions:
  OwnRaw: !Equals [!Ref ExistingRawBucket, ""]
  ExistingRaw: !Not [!Condition OwnRaw]
  HasRawPrefix: !Not [!Equals [!Ref ExistingRawPrefix, ""]]
  KeepsRaw: !Equals [!Ref KeepRaw, "true"]
  Extracts: !Equals [!Ref EnableExtract, "true"]
  ExtractHasSecrets: !Not [!Equals [!Ref ExtractSecretArns, ""]]
  Loads: !Equals [!Ref EnableLoad, "true"]
  LoadHasSecrets: !Not [!Equals [!Ref LoadSecretArns, ""]]
  LoadInVpc: !And [!Not [!Equals [!Ref LoadSubnetIds, ""]], !Not [!Equals [!Ref LoadSecurityGroupIds, ""]]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: !Ref MemoryMB
    Timeout: 900
    # Unfinished parts wait here when one file fills many large tables: 5 MiB for each.
    EphemeralStorage: {Size: 4096}
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        SILVERSMITH_CONFIG: !Sub s3://${ConfigBucket}/silversmith.toml
        SILVERSMITH_RAW: !If [OwnRaw, !Sub "s3://${RawBucket}", !Sub "s3://${ExistingRawBucket}/${ExistingRawPrefix}"]
        SILVERSMITH_SILVER: !Sub s3://${SilverBucket}
        SILVERSMITH_ERROR: !Sub s3://${ErrorBucket}
        SILVERSMITH_CSV: !Sub s3://${CsvBucket}
        SILVERSMITH_PARQUET: !Sub s3://${ParquetBucket}
        SILVERSMITH_STATE: !Sub s3://${StateBucket}
        SILVERSMITH_KEEP_RAW: !If [KeepsRaw, "true", !Ref AWS::NoValue]
        SILVERSMITH_STACK: !Ref AWS::StackName

Resources:
  SilverBucket: &Bucket
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: &BucketProperties
      BucketEncryption: {ServerSideEncryptionConfiguration: [ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}]}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - &Tidy
            {Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}, ExpiredObjectDeleteMarker: true,
             NoncurrentVersionExpiration: {NoncurrentDays: !Ref RetentionDays}}
  # Merged, not aliased: the SAM CLI writes its own id into each resource.
  ErrorBucket: {<<: *Bucket}
  ConfigBucket: {<<: *Bucket}
  StateBucket:
    <<: *Bucket
    Properties:
      <<: *BucketProperties
      LifecycleConfiguration:
        Rules:
          - *Tidy
          - {Status: Enabled, Prefix: replaced/, ExpirationInDays: !Ref RetentionDays}
          - {Status: Enabled, Prefix: originals/, ExpirationInDays: !Ref RetentionDays}
          - {Status: Enabled, Prefix: merge/, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
  RawBucket:
    <<: *Bucket
    Condition: OwnRaw
    DependsOn: IngestSenders
    Properties:
      <<: *BucketProperties
      NotificationConfiguration:
        QueueConfigurations:
          - {Event: "s3:ObjectCreated:*", Queue: !GetAtt IngestQueue.Arn}
          - {Event: "s3:ObjectRestore:Completed", Queue: !GetAtt IngestQueue.Arn}
  CsvBucket:
    <<: *Bucket
    DependsOn: LoadSenders
    Properties:
      <<: *BucketProperties
      # Tables can be made again from silver, and each merge leaves an old version of a whole group.
      LifecycleConfiguration: &Rebuildable {Rules: [{<<: *Tidy, NoncurrentVersionExpiration: {NoncurrentDays: 1}}]}
      NotificationConfiguration: !If
        - Loads
        - QueueConfigurations: [{Event: "s3:ObjectCreated:*", Queue: !GetAtt LoadQueue.Arn}]
        - !Ref AWS::NoValue
  ParquetBucket:
    <<: *Bucket
    Properties:
      <<: *BucketProperties
      LifecycleConfiguration: *Rebuildable

  RawTlsOnly:
    <<: &KeptPolicy {Type: AWS::S3::BucketPolicy, DeletionPolicy: RetainExceptOnCreate, UpdateReplacePolicy: Retain}
    Condition: OwnRaw
    Properties:
      Bucket: !Ref RawBucket
      PolicyDocument:
        Statement:
          - <<: &DenyPlainHttp
              {Effect: Deny, Principal: "*", Action: "s3:*", Condition: {Bool: {aws:SecureTransport: false}}}
            Resource: [!GetAtt RawBucket.Arn, !Sub "${RawBucket.Arn}/*"]
  SilverTlsOnly:
    <<: *KeptPolicy
    Properties:
      Bucket: !Ref SilverBucket
      PolicyDocument:
        Statement: [{<<: *DenyPlainHttp, Resource: [!GetAtt SilverBucket.Arn, !Sub "${SilverBucket.Arn}/*"]}]
  ErrorTlsOnly:
    <<: *KeptPolicy
    Properties:
      Bucket: !Ref ErrorBucket
      PolicyDocument:
        Statement: [{<<: *DenyPlainHttp, Resource: [!GetAtt ErrorBucket.Arn, !Sub "${ErrorBucket.Arn}/*"]}]
  CsvTlsOnly:
    <<: *KeptPolicy
    Properties:
      Bucket: !Ref CsvBucket
      PolicyDocument:
        Statement: [{<<: *DenyPlainHttp, Resource: [!GetAtt CsvBucket.Arn, !Sub "${CsvBucket.Arn}/*"]}]
  ParquetTlsOnly:
    <<: *KeptPolicy
    Properties:
      Bucket: !Ref ParquetBucket
      PolicyDocument:
        Statement: [{<<: *DenyPlainHttp, Resource: [!GetAtt ParquetBucket.Arn, !Sub "${ParquetBucket.Arn}/*"]}]
  StateTlsOnly:
    <<: *KeptPolicy
    Properties:
      Bucket: !Ref StateBucket
      PolicyDocument:
        Statement: [{<<: *DenyPlainHttp, Resource: [!GetAtt StateBucket.Arn, !Sub "${StateBucket.Arn}/*"]}]
  ConfigTlsOnly:
    <<: *KeptPolicy
    Properties:
      Bucket: !Ref ConfigBucket
      PolicyDocument:
        Statement: [{<<: *DenyPlainHttp, Resource: [!GetAtt ConfigBucket.Arn, !Sub "${ConfigBucket.Arn}/*"]}]

  # Visibility: six times the function's timeout, as Lambda's documents advise.
  IngestQueue:
    Type: AWS::SQS::Queue
    Properties:
      {SqsManagedSseEnabled: true, VisibilityTimeout: 5400, MessageRetentionPeriod: 604800,
       RedrivePolicy: {deadLetterTargetArn: !GetAtt IngestDeadLetters.Arn, maxReceiveCount: 5}}
  IngestDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {SqsManagedSseEnabled: true, MessageRetentionPeriod: 1209600}
  # Present without `load` too: a bucket cannot depend on a policy that may not exist, and an idle queue is free.
  LoadQueue:
    Type: AWS::SQS::Queue
    Properties:
      {SqsManagedSseEnabled: true, VisibilityTimeout: 5400, MessageRetentionPeriod: 604800,
       RedrivePolicy: {deadLetterTargetArn: !GetAtt LoadDeadLetters.Arn, maxReceiveCount: 5}}
  LoadDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {SqsManagedSseEnabled: true, MessageRetentionPeriod: 1209600}
  # These name the account, since naming the bucket would make a cycle. The functions refuse other buckets' events.
  IngestSenders:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref IngestQueue]
      PolicyDocument:
        Statement:
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: !GetAtt IngestQueue.Arn
            Principal: {Service: !If [OwnRaw, s3.amazonaws.com, events.amazonaws.com]}
            Condition: !If
              - OwnRaw
              - StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
              - ArnEquals: {aws:SourceArn: !GetAtt ExistingRawUploads.Arn}
  LoadSenders:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref LoadQueue]
      PolicyDocument:
        Statement:
          - {Effect: Allow, Action: "sqs:SendMessage", Resource: !GetAtt LoadQueue.Arn,
             Principal: {Service: s3.amazonaws.com},
             Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}}
  # A stack cannot add a notification to a bucket that it does not own.
  ExistingRawUploads:
    Type: AWS::Events::Rule
    Condition: ExistingRaw
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created, Object Restore Completed]
        detail:
          bucket: {name: [!Ref ExistingRawBucket]}
          object: {key: [!If [HasRawPrefix, {prefix: !Ref ExistingRawPrefix}, {exists: true}]]}
      Targets: [{Id: ingest, Arn: !GetAtt IngestQueue.Arn}]

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: !Ref LogRetentionDays}
  # Wherever a role reads, it may list too: otherwise S3 answers 403 instead of 404 for a missing key.
  EveryFunction:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}
          - {Effect: Allow, Action: [s3:ListBucket, s3:GetObject],
             Resource: [!GetAtt ConfigBucket.Arn, !Sub "${ConfigBucket.Arn}/*"]}

  Ingest:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/functions/ingest/bootstrap.zip
      Role: !GetAtt IngestRole.Arn
      Events:
        Uploads:
          Type: SQS
          Properties:
            {Queue: !GetAtt IngestQueue.Arn, BatchSize: 10, FunctionResponseTypes: [ReportBatchItemFailures],
             ScalingConfig: {MaximumConcurrency: !Ref IngestConcurrency}}
  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: &ForLambda
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref EveryFunction]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes],
                 Resource: !GetAtt IngestQueue.Arn}
              - Effect: Allow
                Action: [s3:ListBucketVersions, s3:GetObjectVersion]
                Resource: &Raw !If
                  - OwnRaw
                  - [!GetAtt RawBucket.Arn, !Sub "${RawBucket.Arn}/*"]
                  - - !Sub arn:${AWS::Partition}:s3:::${ExistingRawBucket}
                    - !Sub arn:${AWS::Partition}:s3:::${ExistingRawBucket}/${ExistingRawPrefix}*
              # It writes to raw only to bring back an upload that a delete has hidden.
              - !If
                - KeepsRaw
                - !Ref AWS::NoValue
                - {Effect: Allow, Action: [s3:PutObject, s3:AbortMultipartUpload], Resource: *Raw}
        - &MoveFiles
          PolicyName: move-files
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [s3:ListBucket, s3:GetObject], Resource: *Raw}
              - !If
                - KeepsRaw
                - !Ref AWS::NoValue
                - {Effect: Allow, Action: [s3:DeleteObject, s3:ListBucketMultipartUploads], Resource: *Raw}
              - {Effect: Allow,
                 Action: &Manage [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload],
                 Resource: [!GetAtt SilverBucket.Arn, !Sub "${SilverBucket.Arn}/*",
                            !GetAtt CsvBucket.Arn, !Sub "${CsvBucket.Arn}/*",
                            !GetAtt ParquetBucket.Arn, !Sub "${ParquetBucket.Arn}/*",
                            !GetAtt ErrorBucket.Arn, !Sub "${ErrorBucket.Arn}/*",
                            !GetAtt StateBucket.Arn, !Sub "${StateBucket.Arn}/*"]}

  Sweep:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/functions/sweep/bootstrap.zip
      Role: !GetAtt SweepRole.Arn
      Environment: {Variables: {SILVERSMITH_QUEUE_URL: !Ref IngestQueue}}
      # The next tick is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0}
      Events:
        Timer:
          {Type: ScheduleV2, Properties: {Name: !Sub "${AWS::StackName}-sweep", ScheduleExpression: !Ref SweepSchedule}}
  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *ForLambda
      ManagedPolicyArns: [!Ref EveryFunction]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [sqs:SendMessage, sqs:GetQueueAttributes], Resource: !GetAtt IngestQueue.Arn}
        # It also finishes the moves that an overtaken `ingest` left half done.
        - *MoveFiles

  Merge:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/functions/merge/bootstrap.zip
      Role: !GetAtt MergeRole.Arn
      EventInvokeConfig: {MaximumRetryAttempts: 0}
      Events:
        Timer:
          {Type: ScheduleV2, Properties: {Name: !Sub "${AWS::StackName}-merge", ScheduleExpression: !Ref MergeSchedule}}
  MergeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *ForLambda
      ManagedPolicyArns: [!Ref EveryFunction]
      Policies:
        - PolicyName: merge
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [s3:ListBucket, s3:GetObject],
                 Resource: [!GetAtt SilverBucket.Arn, !Sub "${SilverBucket.Arn}/*", !Sub "${StateBucket.Arn}/odd/*"]}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload],
                 Resource: !Sub "${StateBucket.Arn}/replaced/csv/*"}
              - {Effect: Allow, Action: *Manage,
                 Resource: [!GetAtt CsvBucket.Arn, !Sub "${CsvBucket.Arn}/*",
                            !GetAtt ParquetBucket.Arn, !Sub "${ParquetBucket.Arn}/*",
                            !GetAtt StateBucket.Arn, !Sub "${StateBucket.Arn}/merge/*"]}

  Extract:
    Type: AWS::Serverless::Function
    Condition: Extracts
    Properties:
      CodeUri: ../target/functions/extract/bootstrap.zip
      Role: !GetAtt ExtractRole.Arn
      MemorySize: 512
      EventInvokeConfig: {MaximumRetryAttempts: 0}
      Events:
        Timer:
          Type: ScheduleV2
          Properties: {Name: !Sub "${AWS::StackName}-extract", ScheduleExpression: !Ref ExtractSchedule}
  ExtractRole:
    Type: AWS::IAM::Role
    Condition: Extracts
    Properties:
      AssumeRolePolicyDocument: *ForLambda
      ManagedPolicyArns: [!Ref EveryFunction]
      Policies:
        - PolicyName: extract
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # It reads raw only to confirm that a multipart upload has arrived.
              - {Effect: Allow, Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:AbortMultipartUpload],
                 Resource: *Raw}
              - {Effect: Allow, Action: [s3:ListBucket, s3:GetObject, s3:PutObject],
                 Resource: [!GetAtt StateBucket.Arn, !Sub "${StateBucket.Arn}/extract/*"]}
              - !If
                - ExtractHasSecrets
                - {Effect: Allow, Action: "secretsmanager:GetSecretValue",
                   Resource: !Split [",", !Ref ExtractSecretArns]}
                - !Ref AWS::NoValue

  Load:
    Type: AWS::Serverless::Function
    Condition: Loads
    Properties:
      CodeUri: ../target/functions/load/bootstrap.zip
      Role: !GetAtt LoadRole.Arn
      VpcConfig: !If
        - LoadInVpc
        - {SubnetIds: !Split [",", !Ref LoadSubnetIds], SecurityGroupIds: !Split [",", !Ref LoadSecurityGroupIds]}
        - !Ref AWS::NoValue
      EventInvokeConfig: {MaximumRetryAttempts: 0}
      Events:
        Timer:
          {Type: ScheduleV2, Properties: {Name: !Sub "${AWS::StackName}-load", ScheduleExpression: !Ref LoadSchedule}}
        Tables:
          Type: SQS
          Properties:
            {Queue: !GetAtt LoadQueue.Arn, BatchSize: 10, FunctionResponseTypes: [ReportBatchItemFailures],
             ScalingConfig: {MaximumConcurrency: !Ref LoadConcurrency}}
  LoadRole:
    Type: AWS::IAM::Role
    Condition: Loads
    Properties:
      AssumeRolePolicyDocument: *ForLambda
      ManagedPolicyArns:
        - !Ref EveryFunction
        - !If
          - LoadInVpc
          - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole
          - !Ref AWS::NoValue
      Policies:
        - PolicyName: load
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes],
                 Resource: !GetAtt LoadQueue.Arn}
              - {Effect: Allow, Action: [s3:ListBucket, s3:GetObject],
                 Resource: [!GetAtt CsvBucket.Arn, !Sub "${CsvBucket.Arn}/*",
                            !GetAtt SilverBucket.Arn, !Sub "${SilverBucket.Arn}/*",
                            !GetAtt StateBucket.Arn, !Sub "${StateBucket.Arn}/*"]}
              - {Effect: Allow, Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject],
                 Resource: [!GetAtt ErrorBucket.Arn, !Sub "${ErrorBucket.Arn}/_load/*"]}
              - !If
                - LoadHasSecrets
                - {Effect: Allow, Action: "secretsmanager:GetSecretValue",
                   Resource: !Split [",", !Ref LoadSecretArns]}
                - !Ref AWS::NoValue

  # For an S3 Batch Operations job that lists raw and gives each object to `ingest`.
  BackfillRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: batchoperations.s3.amazonaws.com}}]
      Policies:
        - PolicyName: backfill
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt Ingest.Arn}
              - Effect: Allow
                Action: s3:PutInventoryConfiguration
                Resource: !If [OwnRaw, !GetAtt RawBucket.Arn, !Sub "arn:${AWS::Partition}:s3:::${ExistingRawBucket}"]
              - {Effect: Allow, Action: [s3:GetObject, s3:GetObjectVersion, s3:PutObject],
                 Resource: !Sub "${StateBucket.Arn}/backfill/*"}

  Alarms:
    Type: AWS::SNS::Topic
    Properties: {Subscription: !If [HasAlarmEmail, [{Protocol: email, Endpoint: !Ref AlarmEmail}], !Ref AWS::NoValue]}
  RejectionsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: &Alarm
      {AlarmDescription: Files were rejected. `silversmith errors` says why, AlarmActions: [!Ref Alarms],
       Namespace: silversmith, MetricName: Rejections, Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}],
       Statistic: Sum, Period: 300, EvaluationPeriods: 1, ComparisonOperator: GreaterThanThreshold, Threshold: 0,
       TreatMissingData: notBreaching}
  # What a sweep announces is not retried by the queue, so it never becomes a dead letter.
  FailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      {<<: *Alarm, AlarmDescription: Files keep failing. The log says why, MetricName: Failures, Period: 900,
       EvaluationPeriods: 8, DatapointsToAlarm: 3}
  # Lambda dates an error by the start of its invocation, so these look back further than the timeout.
  IngestErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: &ErrorsAlarm
      {<<: *Alarm, AlarmDescription: A function failed. Its log says why, Namespace: AWS/Lambda, MetricName: Errors,
       EvaluationPeriods: 5, DatapointsToAlarm: 1, Dimensions: [{Name: FunctionName, Value: !Ref Ingest}]}
  SweepErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {<<: *ErrorsAlarm, Dimensions: [{Name: FunctionName, Value: !Ref Sweep}]}
  MergeErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {<<: *ErrorsAlarm, Dimensions: [{Name: FunctionName, Value: !Ref Merge}]}
  ExtractErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Extracts
    Properties: {<<: *ErrorsAlarm, Dimensions: [{Name: FunctionName, Value: !Ref Extract}]}
  LoadErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Loads
    Properties: {<<: *ErrorsAlarm, Dimensions: [{Name: FunctionName, Value: !Ref Load}]}
  IngestDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: &DeadLettersAlarm
      {<<: *Alarm, AlarmDescription: Messages failed five times, Namespace: AWS/SQS, Statistic: Maximum,
       MetricName: ApproximateNumberOfMessagesVisible,
       Dimensions: [{Name: QueueName, Value: !GetAtt IngestDeadLetters.QueueName}]}
  LoadDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {<<: *DeadLettersAlarm, Dimensions: [{Name: QueueName, Value: !GetAtt LoadDeadLetters.QueueName}]}
  IngestBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: &BacklogAlarm
      {<<: *DeadLettersAlarm, AlarmDescription: A message has waited for two hours, Threshold: 7200,
       MetricName: ApproximateAgeOfOldestMessage, Dimensions: [{Name: QueueName, Value: !GetAtt IngestQueue.QueueName}]}
  LoadBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {<<: *BacklogAlarm, Dimensions: [{Name: QueueName, Value: !GetAtt LoadQueue.QueueName}]}
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "properties": {"title": "Files", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [["silversmith", "Files", "Stack", "${AWS::StackName}"],
                        ["silversmith", "Archived", "Stack", "${AWS::StackName}"],
                        ["silversmith", "HandedOver", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "properties": {"title": "Records", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [["silversmith", "Records", "Stack", "${AWS::StackName}"],
                        ["silversmith", "Repairs", "Stack", "${AWS::StackName}"],
                        ["silversmith", "RowsLoaded", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "properties": {"title": "Bytes", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [["silversmith", "Bytes", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "properties": {"title": "Milliseconds", "region": "${AWS::Region}", "stat": "p99",
            "metrics": [["silversmith", "Time", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "properties": {"title": "Rejections", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [[{"id": "reasons", "expression":
              "SEARCH('{silversmith,Stack,Reason} Stack=\"${AWS::StackName}\"', 'Sum', 300)"}]]}},
          {"type": "metric", "properties": {"title": "To be retried", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [["silversmith", "Failures", "Stack", "${AWS::StackName}"],
                        ["AWS/Lambda", "Errors", "FunctionName", "${Ingest}"]]}},
          {"type": "metric", "properties": {"title": "Backlog age", "region": "${AWS::Region}", "stat": "Maximum",
            "metrics": [["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${IngestQueue.QueueName}"],
                        ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${LoadQueue.QueueName}"]]}},
          {"type": "metric", "properties": {"title": "Dead letters", "region": "${AWS::Region}", "stat": "Maximum",
            "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${IngestDeadLetters.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${LoadDeadLetters.QueueName}"]]}}]}

Outputs:
  Config: {Value: !Sub "s3://${ConfigBucket}/silversmith.toml", Description: Give this to `silversmith publish`}
  Raw: {Value: !If [OwnRaw, !Sub "s3://${RawBucket}", !Sub "s3://${ExistingRawBucket}/${ExistingRawPrefix}"]}
  Silver: {Value: !Sub "s3://${SilverBucket}"}
  Error: {Value: !Sub "s3://${ErrorBucket}"}
  Csv: {Value: !Sub "s3://${CsvBucket}"}
  Parquet: {Value: !Sub "s3://${ParquetBucket}"}
  State: {Value: !Sub "s3://${StateBucket}"}
  LogGroup: {Value: !Ref Logs}
  AlarmTopic: {Value: !Ref Alarms}
  IngestArn: {Value: !GetAtt Ingest.Arn}
  BackfillRoleArn: {Value: !GetAtt BackfillRole.Arn}
  IngestDeadLettersArn: {Value: !GetAtt IngestDeadLetters.Arn}
  IngestDeadLettersUrl: {Value: !Ref IngestDeadLetters}
  LoadDeadLettersArn: {Value: !GetAtt LoadDeadLetters.Arn}
