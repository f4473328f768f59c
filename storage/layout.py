"""Names the entries of an output directory. It imports nothing, so every command can use it."""

CACHE_DIRECTORY = "cache"
CHECK_DIRECTORY = "check"
RUNS_DIRECTORY = "runs"
ERROR_LOG = "tillwise-error.log"

# Inside the cache directory
FILES_DIRECTORY = "files"  # the artifacts, named by their SHA-256
RECORDS_DIRECTORY = "records"  # the cached results, named by their cache key
TEMPORARY_DIRECTORY = "partial"
DOWNLOADS_DIRECTORY = "downloads"  # copies of remote files, while a command runs
REMOTE_RECORDS_DIRECTORY = "remote"  # the version and SHA-256 of each remote file
JOURNALS_DIRECTORY = "starts"  # one journal for each recent run
LOCKS_DIRECTORY = "users"  # one lock for each process that has the store open
