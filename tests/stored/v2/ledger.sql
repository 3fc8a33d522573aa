BEGIN TRANSACTION;
CREATE TABLE forkpoint_attempts (
	id INTEGER NOT NULL, 
	promotion INTEGER, 
	name VARCHAR(64) NOT NULL, 
	alias VARCHAR(64) NOT NULL, 
	version INTEGER NOT NULL, 
	made_at VARCHAR(32) NOT NULL, 
	made_by VARCHAR(256) NOT NULL, 
	grounds TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (promotion), 
	FOREIGN KEY(promotion) REFERENCES forkpoint_promotions (id)
);
INSERT INTO "forkpoint_attempts" VALUES(1,1,'m','champion',1,'2027-01-04T18:54:12.372+00:00','tester','{"kind":"promoted","reason":"the first","override":"a sample","checks":[{"gate":"integrity","passed":true,"finding":"every file matches the hash 6cfdc633966e"},{"gate":"cases","passed":true,"finding":"its synthetic cases give the answers that it stored"},{"gate":"ess","passed":true,"finding":"it will give no advice"},{"gate":"clinicians","passed":true,"finding":"it will give no advice"},{"gate":"review","passed":true,"finding":"it will give no advice"},{"gate":"burden","passed":true,"finding":"it raises 35 alerts in 100 patient-days on its training grid, and may raise 600"}],"with_advice":true,"for_patients":false}');
CREATE TABLE forkpoint_format (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "forkpoint_format" VALUES(2);
CREATE TABLE forkpoint_promotions (
	id INTEGER NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	alias VARCHAR(64) NOT NULL, 
	revision INTEGER NOT NULL, 
	version INTEGER NOT NULL, 
	bundle_hash VARCHAR(64) NOT NULL, 
	promoted_at VARCHAR(32) NOT NULL, 
	promoted_by VARCHAR(256) NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (name, alias, revision)
);
INSERT INTO "forkpoint_promotions" VALUES(1,'m','champion',1,1,'6cfdc633966eaa1ee5efd96695e87490a3d1d4847db0d5fd9f6c5f4fa1a21f15','2027-01-04T18:54:12.372+00:00','tester');
CREATE TABLE forkpoint_reviews (
	id INTEGER NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	version INTEGER NOT NULL, 
	bundle_hash VARCHAR(64) NOT NULL, 
	region INTEGER NOT NULL, 
	verdict VARCHAR(16) NOT NULL, 
	reviewer VARCHAR(256) NOT NULL, 
	note TEXT NOT NULL, 
	made_at VARCHAR(32) NOT NULL, 
	made_by VARCHAR(256) NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "forkpoint_reviews" VALUES(1,'m',1,'6cfdc633966eaa1ee5efd96695e87490a3d1d4847db0d5fd9f6c5f4fa1a21f15',1,'vetoed','A doctor','too broad','2027-01-04T18:54:12.449+00:00','tester');
COMMIT;
