"""Serves requests for most of a second, and forgets one now and then."""
import json
import time

forgotten = []
for request in range(60):
    rows = json.loads(json.dumps([{"id": row, "name": f"row {row}"} for row in range(100)]))
    forgotten.append(rows[:10])
    time.sleep(0.01)
