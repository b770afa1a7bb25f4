import psutil


def has_exited(process):
    """An orphan stays a zombie in a container whose init process does not reap it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
