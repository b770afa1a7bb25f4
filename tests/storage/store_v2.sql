-- A store of format version 2, written by commit fb3d895 with made-up templates and secrets.
-- Never edit it: it must always open.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2');
CREATE TABLE api_keys (
	digest TEXT NOT NULL,
	PRIMARY KEY (digest)
);
INSERT INTO "api_keys" VALUES('f5698e9c3c5917f7efb64e563bd0054ce7b36162a81f1de6ac93f4d61d8d57b3');
CREATE TABLE audit (
	id INTEGER NOT NULL,
	at DATETIME NOT NULL,
	action TEXT NOT NULL,
	person TEXT,
	outcome TEXT NOT NULL,
	details JSON NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "audit" VALUES(1,'2027-01-08 10:35:20.530697','enroll','Zoë','enrolled','{"face": "toy-face", "voice": "toy-voice"}');
INSERT INTO "audit" VALUES(2,'2027-01-08 10:35:20.556355','calibrate',NULL,'set','{"model": "toy-face", "value": 0.5, "source": "made up"}');
INSERT INTO "audit" VALUES(3,'2027-01-08 10:35:20.575620','api_key',NULL,'created','{}');
INSERT INTO "audit" VALUES(4,'2027-01-08 10:35:20.603382','challenge','Zoë','issued','{"challenge": "7cde3b10eda76fd9f2b88e185b18be8e"}');
INSERT INTO "audit" VALUES(5,'2027-01-08 10:35:20.710795','verify','Zoë','reject','{"reason": "wrong_voice", "scores": {"face": 0.75, "voice": null}}');
CREATE TABLE challenges (
	id TEXT NOT NULL,
	person TEXT NOT NULL,
	prompt TEXT NOT NULL,
	issued_at DATETIME NOT NULL,
	expires_at DATETIME NOT NULL,
	used BOOLEAN NOT NULL,
	passed BOOLEAN NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(person) REFERENCES people (name) ON DELETE CASCADE
);
INSERT INTO "challenges" VALUES('7cde3b10eda76fd9f2b88e185b18be8e','Zoë','some words','2027-01-08 10:35:20.597490','2027-01-08 10:37:20.597482',0,0);
CREATE TABLE links (
	id TEXT NOT NULL,
	token_digest TEXT NOT NULL,
	person TEXT NOT NULL,
	terms JSON NOT NULL,
	progress JSON NOT NULL,
	expires_at DATETIME NOT NULL,
	sealed BLOB,
	PRIMARY KEY (id),
	UNIQUE (token_digest)
);
INSERT INTO "links" VALUES('6995cd089fffdbbd34f95268abdca6f2','2309f84369fc15b52394b4202d804da7e36d855e5155a14e446dd5c8e945a3f1','Zoë','{"purpose": "verify", "reference": "order-7", "return_url": "https://example.com/done", "most_prompts": 3, "replace": false}','{"status": "pending", "drawn": 1, "kept": 0, "prompt": {"id": "7cde3b10eda76fd9f2b88e185b18be8e", "text": "some words", "lapses_at": 1799404640.597482}, "judging": null, "result": null}','2027-01-08 10:45:20.626708',NULL);
INSERT INTO "links" VALUES('67f4c454b65eb344e75500e7b3acb1a7','93483dab44b63410f9b3fea5fc8b48db07cd59145f1e4966f6dc4e89e61bae81','Bob','{"purpose": "enroll", "reference": null, "return_url": null, "most_prompts": 10, "replace": true}','{"status": "pending", "drawn": 2, "kept": 1, "prompt": null, "judging": "abababababababababababababababab", "result": null}','2027-01-08 10:45:20.670700',X'368B5E5B2352B924A421302445097045BBAD6EF9B731D7012085BB4DDAD74A0065593120A2DFEB714A5723BDE3BC89919641048B6111E521C9893032E517D9332D4F40F2DA46CFE32786292EE367AD40F591227D0539510A3FF9540B8680E1FE54B6880770AEE8F4EBF564324DA04345C94615D3F77F755B1731AD5E9374B1FEA3391081C6B204E378F24A75B401218661F7E140B78A9AF3470DDCAD792498FF6447CB50D11819CA98CF77C35E5D4C01DC083B7E0C08263453F882BBB1FA505C82D2BFF584549C38396934D50CCADEBAE51079DFA96787930B85C221C7D13E603A01069C20682D05B7EE63E9F2C3AD719A61A939B3C1A09FCBFC8FAB3921429AC7B15D3879FDEC1C7A006B308A21F2676BE8E457D19EBD1E74D30431A99CE3211FF13565029203B3395641F6');
CREATE TABLE people (
	name TEXT NOT NULL,
	enrolled_at DATETIME NOT NULL,
	PRIMARY KEY (name)
);
INSERT INTO "people" VALUES('Zoë','2027-01-08 10:35:20.523662');
CREATE TABLE templates (
	person TEXT NOT NULL,
	cue TEXT NOT NULL,
	model TEXT NOT NULL,
	key_id TEXT NOT NULL,
	sealed BLOB NOT NULL,
	PRIMARY KEY (person, cue),
	FOREIGN KEY(person) REFERENCES people (name) ON DELETE CASCADE
);
INSERT INTO "templates" VALUES('Zoë','face','toy-face','51b2e92a9342d94c',X'182A43A01BB0D0DC4815ACB119493E4B5FD919B50C1521E34C356308942A85FF18A4E3F7FDE8BF7B');
INSERT INTO "templates" VALUES('Zoë','voice','toy-voice','51b2e92a9342d94c',X'AC13DCCE08C2F8A7149F1157628F3377423BE38F86217555C65BCD7D5CE0AC82A812D03AC4607D8E');
CREATE TABLE thresholds (
	model TEXT NOT NULL,
	value FLOAT NOT NULL,
	source TEXT NOT NULL,
	PRIMARY KEY (model)
);
INSERT INTO "thresholds" VALUES('toy-face',0.5,'made up');
CREATE TABLE vault (
	id INTEGER NOT NULL,
	key_id TEXT,
	generation BIGINT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "vault" VALUES(1,'51b2e92a9342d94c',1);
CREATE INDEX ix_challenges_person ON challenges (person);
CREATE INDEX ix_challenges_expires_at ON challenges (expires_at);
CREATE INDEX ix_audit_person ON audit (person);
CREATE INDEX ix_audit_at ON audit (at);
CREATE INDEX ix_links_person ON links (person);
CREATE INDEX ix_links_expires_at ON links (expires_at);
COMMIT;
