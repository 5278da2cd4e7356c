"""The application for `uvicorn app.main:app`, set up from the environment."""

from app.api.application import create_app
from app.settings import Settings

app = create_app(Settings())
