BEGIN TRANSACTION;
CREATE TABLE forkpoint_format (
	version INTEGER NOT NULL,
	PRIMARY KEY (version)
);
INSERT INTO "forkpoint_format" VALUES(1);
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
INSERT INTO "forkpoint_promotions" VALUES(1,'m','champion',1,1,'97559cf47866407d8ba0a801d65a345bcae03f1c20c15d296cb954fc7443eaf9','2027-01-02T12:40:22+00:00','tester');
COMMIT;
