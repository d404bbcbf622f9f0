agent: till.py:agent
cases: cases.csv
