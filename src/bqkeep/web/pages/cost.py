"""What tables, people and tools cost."""

from fastapi import APIRouter

pages, twins = APIRouter(), APIRouter()
