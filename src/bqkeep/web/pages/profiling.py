"""Profiling one table, with its estimate first."""

from fastapi import APIRouter

pages, twins = APIRouter(), APIRouter()
