"""Calibrated thresholds, by matcher name."""

from talkproof.identity.matcher import Threshold
from talkproof.storage.database import Database
from talkproof.storage.repositories import audit
from talkproof.storage.schema import thresholds


class ThresholdRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_thresholds(self) -> dict[str, Threshold]:
        with self._database.transaction() as connection:
            rows = connection.execute(thresholds.select())
            return {row.model: Threshold(row.value, row.source) for row in rows}

    def set_threshold(self, model: str, threshold: Threshold) -> None:
        with self._database.transaction() as connection:
            connection.execute(thresholds.delete().where(thresholds.c.model == model))
            connection.execute(thresholds.insert(), {"model": model, **vars(threshold)})
            audit.insert_entry(connection, "calibrate", None, "set", model=model, **vars(threshold))
