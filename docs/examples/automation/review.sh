#!/bin/sh
# Reviews a diff from stdin, and prints a verdict as JSON: git diff main | review.sh
{
  echo "Review this change for bugs. Read the surrounding code if you need to."
  cat
} | dsh --permission read-only --output-schema "$(dirname "$0")/verdict.schema.json" -
