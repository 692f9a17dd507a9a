"""The routes for datasets and comments, which the real server stores at once."""

from uuid import uuid4

from tests.support.fake_langfuse.reads import numbered_page
from tests.support.fake_langfuse.server import PROJECT_ID, Refused, invalid, route
from tests.support.fake_langfuse.writes import now, parsed


@route("POST", "/v2/datasets")
def upsert_dataset(fake, request):
    blank = _new_row("description", "metadata", "inputSchema", "expectedOutputSchema", projectId=PROJECT_ID)
    dataset = fake.store["datasets"].setdefault(request.json["name"], blank)
    dataset |= request.json
    return dataset


@route("GET", "/v2/datasets")
def list_datasets(fake, request):
    return numbered_page(request, list(reversed(fake.store["datasets"].values())))


@route("GET", "/v2/datasets/(.+)")
def get_dataset(fake, request, name):
    if name not in fake.store["datasets"]:
        raise Refused(404, "Dataset not found", "LangfuseNotFoundError")
    return fake.store["datasets"][name]


@route("POST", "/dataset-items")
def upsert_item(fake, request):
    body = {key: value for key, value in request.json.items() if value is not None}
    if len(body["id"]) > 255:
        raise invalid("id", "ID must be at most 255 characters")
    dataset_id = get_dataset(fake, request, body["datasetName"])["id"]
    unset = ("input", "expectedOutput", "metadata", "sourceTraceId", "sourceObservationId")
    blank = _new_row(*unset, datasetId=dataset_id, status="ACTIVE", **({} if fake.legacy else {"mediaReferences": []}))
    item = fake.store["dataset items"].setdefault(body["id"], blank)
    if item["datasetId"] != dataset_id:
        raise Refused(409, f"Dataset item id {body['id']} already exists in another dataset", "LangfuseConflictError")
    item |= body | {key: parsed(body[key]) for key in body.keys() & {"input", "expectedOutput"}}
    return item


@route("GET", "/dataset-items")
def list_items(fake, request):
    if name := request.param("datasetName"):
        get_dataset(fake, request, name)
    active = [item for item in reversed(fake.store["dataset items"].values()) if item["status"] == "ACTIVE"]
    return numbered_page(request, _filtered(active, request, "datasetName", "sourceTraceId"))


@route("POST", "/comments")
def add_comment(fake, request):
    body = request.json
    if "projectId" not in body or len(body["content"]) > 5000:
        raise invalid("projectId", "Invalid input")
    if body["objectType"] == "TRACE" and not fake.traces.get(body["objectId"]):
        message = f"Reference object, TRACE: {body['objectId']} not found. Skipping comment creation."
        raise Refused(404, message, "LangfuseNotFoundError")
    comment = _new_row("authorUserId", **body)
    fake.store["comments"][comment["id"]] = comment
    return {"id": comment["id"]}


@route("GET", "/comments")
def list_comments(fake, request):
    return numbered_page(request, _filtered(fake.store["comments"].values(), request, "objectType", "objectId"))


def _new_row(*unset, **given):
    return {"id": str(uuid4()), "createdAt": now(), "updatedAt": now(), **dict.fromkeys(unset), **given}


def _filtered(rows, request, *keys):
    return [row for row in rows if all(request.param(key, row[key]) == row[key] for key in keys)]
