"""The server starts on the oldest Starlette that its FastAPI allows."""

from starlette.applications import Starlette


def test_middleware_takes_its_arguments_by_keyword(server, start, monkeypatch):
    """Before 0.41.3, Starlette calls `kind(app=app, *args)`, which fails if there are any."""
    usual = Starlette.add_middleware

    def add(app, kind, **options):
        usual(app, kind, **options)

    monkeypatch.setattr(Starlette, "add_middleware", add)
    assert start(origins=["https://app.example"]).http.get("/health").status_code == 200
