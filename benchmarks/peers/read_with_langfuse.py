import os
from datetime import UTC, datetime, timedelta

from langfuse.api import LangfuseAPI

keys = {"username": os.environ["LANGFUSE_PUBLIC_KEY"], "password": os.environ["LANGFUSE_SECRET_KEY"]}
api = LangfuseAPI(base_url=os.environ["LANGFUSE_BASE_URL"], **keys)
now = datetime.now(UTC)
query = {"fields": "core,basic,io,model,usage", "from_start_time": now - timedelta(days=7), "to_start_time": now}
page = api.observations.get_many(limit=1000, **query)
while page.meta.cursor:
    page = api.observations.get_many(limit=1000, cursor=page.meta.cursor, **query)
