"""Each setting's purpose. Apart from `settings`, so that `--help` need not load pydantic."""

DETECTION = {
    "model": "path of a model file, TOML or JSON (default: built in)",
    "lag": "the most rolls that a decision may wait (64)",
    "visit_gap": "seconds of silence that end a visit (600)",
    "false_alarm_rolls": "fair dice raise at most one alert in this many rolls, on average (1000000)",
    "evidence_days": "how long an absent gambler's evidence is kept (30)",
    "fields": 'the feed\'s own field names, as JSON: {"gambler_id": "playerId"}',
    "unrated_ids": "placeholder gambler ids, separated by commas or as a JSON array",
    "timezone": "for times that carry no offset (UTC)",
}
KAFKA = {
    "bootstrap_servers": "host:port, separated by commas (localhost:9092)",
    "rolls_topic": "the topic of roll events (rolls)",
    "app_id": "starts the name of every topic, group and transactional id (dicewatch)",
    "security_protocol": "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL (PLAINTEXT)",
    "ssl_cafile": "the authorities to trust (default: the system's)",
    "ssl_certfile": "the client's certificate, for mutual TLS",
    "ssl_keyfile": "the client's key, if the certificate's file lacks it",
    "sasl_mechanism": "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 (PLAIN)",
    "sasl_username": "the SASL login",
    "secrets_dir": "a folder of files named after settings (default: /run/secrets, if it exists)",
}
DAEMON = {
    "refit_interval": "seconds between refits; 0 keeps the model fixed (60)",
    "shards": "how many parts the gamblers are split into; fixed at first start (4)",
    "routers": "how many parts the input partitions are split into; fixed at first start (1)",
    "max_gamblers": "the most gamblers tracked at once (2000000)",
    "max_tables": "the most tables that a router tracks at once (100000)",
    "session_timeout": "seconds until a dead instance's work is taken over (8)",
    "stall_timeout": "seconds without progress until /healthz fails (30)",
    "http_host": "where the console, API and metrics listen (127.0.0.1)",
    "http_port": "their port (8600)",
    "http_allowed_hosts": "further names that the Host header may carry, separated by commas",
    "quiet_table": "seconds of silence until the console calls a table's feed quiet (120)",
}
FORWARD = {
    "webhook_url": "where to POST each alert message",
    "alertmanager_url": "Alertmanager's base URL",
}
LOGGING = {
    "log_level": "debug, info, warning or error (info)",
    "log_format": "json or text (json)",
}
# These have no flag, because any user of a machine can read a command line.
SECRETS = {
    "sasl_password": "the SASL password",
    "ssl_key_password": "the password of the client's key",
    "http_token": "opens the console and API; needed unless they listen on loopback",
    "webhook_secret": "signs each webhook request",
}
