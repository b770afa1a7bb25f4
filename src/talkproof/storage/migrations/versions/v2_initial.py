"""The initial schema. The first released format has version 2."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = None


def upgrade() -> None:
    def create_person_foreign_key() -> sa.ForeignKey:
        return sa.ForeignKey("people.name", ondelete="CASCADE")

    vault = op.create_table(
        "vault",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("key_id", sa.Text),
        sa.Column("generation", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(vault, [{"id": 1, "generation": 0}])
    op.create_table(
        "people",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("enrolled_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "templates",
        sa.Column("person", sa.Text, create_person_foreign_key(), primary_key=True),
        sa.Column("cue", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "challenges",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("person", sa.Text, create_person_foreign_key(), nullable=False, index=True),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("issued_at", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False, index=True),
        sa.Column("used", sa.Boolean, nullable=False),
        sa.Column("passed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "thresholds",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("value", sa.Float, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False, index=True),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("person", sa.Text, index=True),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
    )
    op.create_table("api_keys", sa.Column("digest", sa.Text, primary_key=True))
    op.create_table(
        "links",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("token_digest", sa.Text, nullable=False, unique=True),
        sa.Column("person", sa.Text, nullable=False, index=True),
        sa.Column("terms", sa.JSON, nullable=False),
        sa.Column("progress", sa.JSON, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False, index=True),
        sa.Column("sealed", sa.LargeBinary),
    )
