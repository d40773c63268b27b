CREATE TABLE `_silversmith_files` (
  `table_id` bigint NOT NULL,
  `digest_1` bigint NOT NULL,
  `digest_2` bigint NOT NULL,
  `csv_key` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `csv_version` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `stamp` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `row_count` bigint NOT NULL,
  PRIMARY KEY (`table_id`,`digest_1`,`digest_2`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `_silversmith_files` VALUES (-6099376444859460448,-8149859114568790862,7262729949701545495,'notes/_odd/e1d94f1e5edd8647a03ce0daab44dd9a.csv','98c8fd.9.6b38f479.ce1c2a1 2027-01-02T12:58:32.159246857Z','2027-01-02T12:58:32.159246857Z notes/odd.error.json',1);
INSERT INTO `_silversmith_files` VALUES (-6099376444859460448,-3944385925443339244,8715559918468278458,'notes/notes/wide.json.csv','98c920.a.6b38f479.d27b9fb 2027-01-02T12:58:32.159314087Z','2027-01-02T12:58:32.159314087Z notes/wide.json',1);
INSERT INTO `_silversmith_files` VALUES (-6099376444859460448,688524524747558621,-7964868574117919697,'notes/notes/packed.json.gz.csv','98c902.c.6b38f479.ce99c81 2027-01-02T12:58:32.159285294Z','2027-01-02T12:58:32.159285294Z notes/packed.json.gz',1);
INSERT INTO `_silversmith_files` VALUES (-6099376444859460448,6116221513954062967,-7984641621883661954,'notes/notes/replaced.json.csv','98c08b.c.6b38f47c.2dd72e97 2027-01-02T12:58:35.633346914Z','2027-01-02T12:58:35.633346914Z notes/replaced.json',1);
INSERT INTO `_silversmith_files` VALUES (-734984253354202131,-1915834437068057959,-6161966227915622634,'threads/general.csv','98c25e.2a.6b38f479.11682d9f 2027-01-02T12:58:32.159393325Z','2027-01-02T12:58:32.159393325Z threads/general.csv',2);
INSERT INTO `_silversmith_files` VALUES (-734984253354202131,3697288742734899934,5871713889029728441,'threads/random.csv','98c8e3.1d.6b38f479.11636505 2027-01-02T12:58:32.159438713Z','2027-01-02T12:58:32.159438713Z threads/random.csv',1);
INSERT INTO `_silversmith_files` VALUES (5018635210211641409,7616092706896798189,-8711647103212191424,'tickets/tickets/20270102T125832092161Z-d1da0e8d.jsonl.csv','98c91c.7.6b38f479.d1c0f7d 2027-01-02T12:58:32.106078693Z','2027-01-02T12:58:32.106078693Z tickets/20270102T125832092161Z-d1da0e8d.jsonl',2);
INSERT INTO `_silversmith_files` VALUES (7862966378688914964,2455658389945363372,2172059026927685751,'order_lines/orders/1.jsonl.csv','98c911.32.6b38f479.d069e33 2027-01-02T12:58:32.158956794Z','2027-01-02T12:58:32.158956794Z orders/1.jsonl',3);
INSERT INTO `_silversmith_files` VALUES (7862966378688914964,4624494478305986996,7303555624680115554,'order_lines/orders/partly.jsonl.csv','98c915.1e.6b38f479.d0e352e 2027-01-02T12:58:32.159106517Z','2027-01-02T12:58:32.159106517Z orders/partly.jsonl',1);
INSERT INTO `_silversmith_files` VALUES (7862966378688914964,8379735293389744693,-7821312715699943050,'order_lines/orders/0.jsonl.csv','98c945.20.6b38f47c.2b14ed48 2027-01-02T12:58:35.633196089Z','2027-01-02T12:58:35.633196089Z orders/0.jsonl',1);
CREATE TABLE `_silversmith_keys` (
  `table_id` bigint NOT NULL,
  `digest_1` bigint NOT NULL,
  `digest_2` bigint NOT NULL,
  `stamp` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`table_id`,`digest_1`,`digest_2`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `_silversmith_keys` VALUES (-734984253354202131,3743905486334139053,-3694448968327576010,'2027-01-02T12:58:32.159438713Z threads/random.csv');
INSERT INTO `_silversmith_keys` VALUES (7862966378688914964,-8727494694463477912,2225488434029564735,'2027-01-02T12:58:35.633196089Z orders/0.jsonl');
INSERT INTO `_silversmith_keys` VALUES (7862966378688914964,3743905486334139053,-3694448968327576010,'2027-01-02T12:58:32.159106517Z orders/partly.jsonl');
CREATE TABLE `_silversmith_tables` (
  `table_id` bigint NOT NULL,
  `table_name` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `format_version` bigint NOT NULL,
  `identified_by` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `baseline` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `has_unlisted_files` bigint NOT NULL,
  `may_index` bigint NOT NULL,
  `claims` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`table_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `_silversmith_tables` VALUES (-6099376444859460448,'notes',1,'key = []','',0,1,'{\"note\":\"note\"}');
INSERT INTO `_silversmith_tables` VALUES (-734984253354202131,'messages',1,'key = [\"ts\"]','2027-01-02T12:58:32.159393325Z threads/general.csv',0,1,'{}');
INSERT INTO `_silversmith_tables` VALUES (5018635210211641409,'tickets',1,'key = []','',0,1,'{}');
INSERT INTO `_silversmith_tables` VALUES (7862966378688914964,'order_lines',1,'key = [\"id\"]','2027-01-02T12:58:32.158956794Z orders/1.jsonl',0,1,'{}');
CREATE TABLE `messages` (
  `thread` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `ts` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  KEY `messages_ts_95b3816a` (`ts`(191))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `messages` VALUES ('general','1');
INSERT INTO `messages` VALUES ('general','2');
INSERT INTO `messages` VALUES ('random','3');
CREATE TABLE `notes` (
  `note` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `_file` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  KEY `notes__file_c9f92e4b` (`_file`(191))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `notes` VALUES ('odd','notes/_odd/e1d94f1e5edd8647a03ce0daab44dd9a.csv');
INSERT INTO `notes` VALUES ('packed','notes/notes/packed.json.gz.csv');
INSERT INTO `notes` VALUES ('wide','notes/notes/wide.json.csv');
INSERT INTO `notes` VALUES ('second','notes/notes/replaced.json.csv');
CREATE TABLE `order_lines` (
  `id` decimal(65,0) NOT NULL,
  `state` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `sku` varchar(4) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  KEY `order_lines_id_fc438f58` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `order_lines` VALUES (2,'new',NULL);
INSERT INTO `order_lines` VALUES (3,'new',NULL);
INSERT INTO `order_lines` VALUES (1,'paid','c');
CREATE TABLE `tickets` (
  `id` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `_file` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `tickets` VALUES ('1','tickets/tickets/20270102T125832092161Z-d1da0e8d.jsonl.csv');
INSERT INTO `tickets` VALUES ('2','tickets/tickets/20270102T125832092161Z-d1da0e8d.jsonl.csv');
