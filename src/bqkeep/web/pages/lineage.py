"""The lineage of a table or a column."""

from fastapi import APIRouter

pages, twins = APIRouter(), APIRouter()
