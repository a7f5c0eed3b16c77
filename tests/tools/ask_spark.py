"""Runs SQL on the Spark cluster whose URL is given, and speaks as ask_duckdb.js does."""
import json
import sys

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

spark = SparkSession.builder.master(sys.argv[1]).getOrCreate()
for line in sys.stdin:
    try:
        for statement in json.loads(line):
            answer = spark.sql(statement).collect()
    except PySparkException as error:
        answer = str(error)
    print(json.dumps(answer, default=str), flush=True)
