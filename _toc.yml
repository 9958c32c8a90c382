format: jb-book
root: book/index
parts:
  - caption: Guide
    chapters:
      - file: book/guide/first_analysis
      - file: book/guide/declaring_the_error
      - file: book/guide/choosing_a_criterion
      - file: book/guide/many_covariates
      - file: book/guide/how_sure
      - file: book/guide/assumptions
      - file: book/guide/scikit_learn
  - caption: The paper
    chapters:
      - file: book/paper/criterion
      - file: book/paper/s1_empirical
      - file: book/paper/s2_fic
      - file: book/paper/s3_pls
      - file: book/paper/s4_lemma
      - file: book/paper/s5_theorem
      - file: book/paper/scorecard
      - file: book/paper/own_design
  - caption: Reference
    chapters:
      - file: book/reference/api
      - file: book/reference/method
      - file: book/reference/limits
      - file: book/reference/performance
      - file: book/reference/maintaining
