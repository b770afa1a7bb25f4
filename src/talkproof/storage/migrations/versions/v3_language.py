"""The language of each challenge. All earlier ones are in English."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("challenges", sa.Column("language", sa.Text, nullable=False, server_default="en"))
