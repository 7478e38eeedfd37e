"""The lower bound: one insert and one synchronous commit for each step."""

import sqlite3

from workload import ARGUMENTS, DATABASE_PATH, print_timestamp, run_step

connection = sqlite3.connect(DATABASE_PATH)
connection.execute("PRAGMA synchronous=FULL")
connection.execute("CREATE TABLE steps (number)")
for number in range(ARGUMENTS.count):
    with connection:
        connection.execute("INSERT INTO steps VALUES (?)", (run_step(number),))
print_timestamp("finished")
