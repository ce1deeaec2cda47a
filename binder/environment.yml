channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - openjdk=17
  - pyspark=3.5
  - pandas
  - pyarrow
