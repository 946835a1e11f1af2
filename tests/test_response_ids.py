"""The proxy's ids for responses, and the upstream's."""

import pytest
from scripted import Raw

WRAPPED_ROUTES = ["responses/compact", "responses/input_tokens", "responses"]


def response(**more):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Hello."}]}
    return {"id": "resp_up", "object": "response", "status": "completed", "output": [said]} | more


@pytest.fixture
def earlier(proxy, server):
    server.queue = [Raw(response())]
    return proxy.http.post("/v1/responses", json={"model": "m", "input": "Hi"}).json()["id"]


@pytest.mark.parametrize("route", WRAPPED_ROUTES)
def test_each_side_of_the_proxy_sees_only_its_own_ids(proxy, server, earlier, route):
    server.queue = [Raw(response(id="resp_next", previous_response_id="resp_up"))]
    body = {"model": "m", "input": "More", "previous_response_id": earlier}
    got = proxy.http.post(f"/v1/{route}", json=body).json()
    assert server.bodies[-1]["previous_response_id"] == "resp_up"
    assert got["previous_response_id"] == earlier


def test_a_stored_response_keeps_its_id(proxy, server, earlier):
    server.queue = [Raw(response())]
    assert proxy.http.get(f"/v1/responses/{earlier}").json()["id"] == earlier
    assert server.requests[-1][1] == "/v1/responses/resp_up"


def test_a_stored_response_is_streamed_as_it_comes(proxy, server, earlier):
    server.queue = [Raw("data: {}\n\n", headers={"Content-Type": "text/event-stream"})]
    with proxy.http.stream("GET", f"/v1/responses/{earlier}?stream=true") as got:
        assert "content-length" not in got.headers
        assert got.read() == b"data: {}\n\n"
