"""A table's versions in each copy."""

from fastapi import APIRouter

pages, twins = APIRouter(), APIRouter()
