-- Generated from schema.py by `python -m tests.generate_schema`.
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);

CREATE TABLE budgets (
	name TEXT NOT NULL,
	"limit" FLOAT,
	spent FLOAT NOT NULL,
	PRIMARY KEY (name)
);

CREATE TABLE driver_sessions (
	number INTEGER NOT NULL,
	started_at FLOAT NOT NULL,
	ended_at FLOAT,
	status TEXT,
	reason TEXT,
	code INTEGER,
	PRIMARY KEY (number)
);

CREATE TABLE rate_limits (
	provider TEXT NOT NULL,
	since FLOAT NOT NULL,
	until FLOAT NOT NULL,
	consecutive_count INTEGER NOT NULL,
	PRIMARY KEY (provider)
);

CREATE TABLE run (
	id TEXT NOT NULL,
	mode TEXT NOT NULL,
	created_at FLOAT NOT NULL,
	labels TEXT NOT NULL,
	"plan" TEXT NOT NULL,
	PRIMARY KEY (id)
);

CREATE TABLE spend (
	provider TEXT NOT NULL,
	input_tokens INTEGER,
	cached_tokens INTEGER,
	output_tokens INTEGER,
	cost_usd FLOAT,
	calls_without_tokens INTEGER NOT NULL,
	calls_without_cost INTEGER NOT NULL,
	PRIMARY KEY (provider)
);

CREATE TABLE transitions (
	number INTEGER NOT NULL,
	state TEXT NOT NULL,
	reason TEXT NOT NULL,
	at FLOAT NOT NULL,
	PRIMARY KEY (number)
);

CREATE TABLE jobs (
	"key" TEXT NOT NULL,
	transition INTEGER NOT NULL,
	kind TEXT NOT NULL,
	body TEXT NOT NULL,
	completed_at FLOAT,
	result TEXT,
	failure TEXT,
	detail TEXT,
	PRIMARY KEY ("key"),
	FOREIGN KEY(transition) REFERENCES transitions (number)
);

CREATE TABLE records (
	number INTEGER NOT NULL,
	transition INTEGER NOT NULL,
	kind TEXT NOT NULL,
	"key" TEXT NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (number),
	FOREIGN KEY(transition) REFERENCES transitions (number)
);

CREATE TABLE attempts (
	id TEXT NOT NULL,
	job TEXT NOT NULL,
	number INTEGER NOT NULL,
	label TEXT NOT NULL,
	slot INTEGER NOT NULL,
	task_type TEXT,
	provider TEXT,
	model TEXT,
	started_at FLOAT NOT NULL,
	hours_before FLOAT NOT NULL,
	ended_at FLOAT,
	seconds FLOAT,
	failure TEXT,
	detail TEXT,
	recovery_action TEXT,
	retry_at FLOAT,
	input_tokens INTEGER,
	cached_tokens INTEGER,
	output_tokens INTEGER,
	cost_usd FLOAT,
	PRIMARY KEY (id),
	FOREIGN KEY(job) REFERENCES jobs ("key")
);

CREATE UNIQUE INDEX ix_attempts_job ON attempts (job, number);

CREATE INDEX ix_attempts_open ON attempts (started_at) WHERE ended_at IS NULL;

CREATE INDEX ix_jobs_transition ON jobs (transition);

CREATE INDEX ix_records_kind ON records (kind);

CREATE VIEW status AS SELECT
  run.id, run.mode, run.created_at, run.labels,
  session.status, session.reason, session.code,
  (SELECT state FROM transitions ORDER BY number DESC LIMIT 1) AS state,
  (SELECT json_group_object(name, json_object('spent', spent, 'limit', "limit"))
    FROM budgets) AS budgets,
  (SELECT json_object(
      'calls', (SELECT spent FROM budgets WHERE name = 'calls'),
      'input_tokens', sum(input_tokens), 'cached_tokens', sum(cached_tokens),
      'output_tokens', sum(output_tokens), 'cost_usd', round(sum(cost_usd), 9),
      'calls_without_tokens', total(calls_without_tokens),
      'calls_without_cost', total(calls_without_cost))
    FROM spend) AS spend,
  (SELECT json_group_array(json_object('provider', provider, 'until', until))
    FROM rate_limits) AS waits,
  (SELECT json_group_array(json_object(
      'attempt', id, 'label', label, 'provider', provider, 'began_at', started_at))
    FROM attempts WHERE ended_at IS NULL) AS workers
FROM run LEFT JOIN driver_sessions AS session
  ON session.number = (SELECT max(number) FROM driver_sessions);
