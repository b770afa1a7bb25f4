"""The store: one database and its repositories."""

from talkproof.config import Settings
from talkproof.storage.database import Database
from talkproof.storage.encryption import Keyring
from talkproof.storage.repositories.api_keys import ApiKeyRepository
from talkproof.storage.repositories.audit import AuditLog
from talkproof.storage.repositories.challenges import ChallengeRepository, ChallengeRules
from talkproof.storage.repositories.links import LinkRepository
from talkproof.storage.repositories.people import PersonRepository
from talkproof.storage.repositories.thresholds import ThresholdRepository


class Store:
    """Opens or creates the store that `settings` names. Raises SetupError if that fails."""

    def __init__(self, settings: Settings, rules: ChallengeRules | None = None) -> None:
        self.home = settings.home
        self.database = Database(self.home, settings.database_url)
        self.people = PersonRepository(self.database, Keyring(self.home, settings.key))
        self.challenges = ChallengeRepository(self.database, rules or ChallengeRules())
        self.thresholds = ThresholdRepository(self.database)
        self.api_keys = ApiKeyRepository(self.database)
        self.links = LinkRepository(self.database)
        self.audit = AuditLog(self.database)

    def close(self) -> None:
        self.database.close()
