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
INSERT INTO `_silversmith_files` VALUES (-6099376444859460448,-8149859114568790862,7262729949701545495,'notes/_odd/e1d94f1e5edd8647a03ce0daab44dd9a.csv','49c329f61a7ddc1d1d8b7b7e9bf5041a 2027-01-02T12:58:47Z','2027-01-02T12:58:47.000000000Z notes/odd.error.json',1);
INSERT INTO `_silversmith_files` VALUES (-6099376444859460448,-3944385925443339244,8715559918468278458,'notes/notes/wide.json.csv','0583141e722a7b5f56a3f4479232d80b 2027-01-02T12:58:47Z','2027-01-02T12:58:47.000000000Z notes/wide.json',1);
INSERT INTO `_silversmith_files` VALUES (-6099376444859460448,688524524747558621,-7964868574117919697,'notes/notes/packed.json.gz.csv','a644f9a9f7e289d12ea59ad5d67cf7fb 2027-01-02T12:58:47Z','2027-01-02T12:58:47.000000000Z notes/packed.json.gz',1);
INSERT INTO `_silversmith_files` VALUES (-6099376444859460448,6116221513954062967,-7984641621883661954,'notes/notes/replaced.json.csv','fc649899b6952fc99f25389b8105ce1c 2027-01-02T12:58:51Z','2027-01-02T12:58:51.000000000Z notes/replaced.json',1);
INSERT INTO `_silversmith_files` VALUES (-734984253354202131,-1915834437068057959,-6161966227915622634,'threads/general.csv','3683c936e27ace68afbb5c947cb6521b 2027-01-02T12:58:47Z','2027-01-02T12:58:47.000000000Z threads/general.csv',2);
INSERT INTO `_silversmith_files` VALUES (-734984253354202131,3697288742734899934,5871713889029728441,'threads/random.csv','e2ce9e9849974f95c3f903f3e34b49df 2027-01-02T12:58:47Z','2027-01-02T12:58:47.000000000Z threads/random.csv',1);
INSERT INTO `_silversmith_files` VALUES (5018635210211641409,5376492318998102687,2044384994768694847,'tickets/tickets/20270102T125847416435Z-699bd928.jsonl.csv','cb583ba345bc7ea478a361b56d3691a7 2027-01-02T12:58:47Z','2027-01-02T12:58:47.000000000Z tickets/20270102T125847416435Z-699bd928.jsonl',2);
INSERT INTO `_silversmith_files` VALUES (7862966378688914964,2455658389945363372,2172059026927685751,'order_lines/orders/1.jsonl.csv','0c335f62953718fbe76b5db4aa208f09 2027-01-02T12:58:47Z','2027-01-02T12:58:47.000000000Z orders/1.jsonl',3);
INSERT INTO `_silversmith_files` VALUES (7862966378688914964,4624494478305986996,7303555624680115554,'order_lines/orders/partly.jsonl.csv','f681fee8505e81a4341b05c9c3c3c393 2027-01-02T12:58:47Z','2027-01-02T12:58:47.000000000Z orders/partly.jsonl',1);
INSERT INTO `_silversmith_files` VALUES (7862966378688914964,8379735293389744693,-7821312715699943050,'order_lines/orders/0.jsonl.csv','3468e73be6b50d1d8055ce6b3130416b 2027-01-02T12:58:51Z','2027-01-02T12:58:51.000000000Z orders/0.jsonl',1);
CREATE TABLE `_silversmith_keys` (
  `table_id` bigint NOT NULL,
  `digest_1` bigint NOT NULL,
  `digest_2` bigint NOT NULL,
  `stamp` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`table_id`,`digest_1`,`digest_2`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `_silversmith_keys` VALUES (-734984253354202131,3743905486334139053,-3694448968327576010,'2027-01-02T12:58:47.000000000Z threads/random.csv');
INSERT INTO `_silversmith_keys` VALUES (7862966378688914964,-8727494694463477912,2225488434029564735,'2027-01-02T12:58:51.000000000Z orders/0.jsonl');
INSERT INTO `_silversmith_keys` VALUES (7862966378688914964,3743905486334139053,-3694448968327576010,'2027-01-02T12:58:47.000000000Z orders/partly.jsonl');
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
INSERT INTO `_silversmith_tables` VALUES (-734984253354202131,'messages',1,'key = [\"ts\"]','2027-01-02T12:58:47.000000000Z threads/general.csv',0,1,'{}');
INSERT INTO `_silversmith_tables` VALUES (5018635210211641409,'tickets',1,'key = []','',0,1,'{}');
INSERT INTO `_silversmith_tables` VALUES (7862966378688914964,'order_lines',1,'key = [\"id\"]','2027-01-02T12:58:47.000000000Z orders/1.jsonl',0,1,'{}');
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
INSERT INTO `tickets` VALUES ('1','tickets/tickets/20270102T125847416435Z-699bd928.jsonl.csv');
INSERT INTO `tickets` VALUES ('2','tickets/tickets/20270102T125847416435Z-699bd928.jsonl.csv');
