title: mlsme
author: The mlsme developers
copyright: "2027"
only_build_toc_files: true

execute:
  execute_notebooks: force
  timeout: 600
  stderr_output: remove # Progress bars. nbval fails a chapter that warns.

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

launch_buttons:
  binderhub_url: ""

sphinx:
  recursive_update: true
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon]
  config:
    include_patterns: ["book/**"]
    nb_execution_raise_on_error: true
    myst_heading_anchors: 2
    autodoc_typehints: none
    autodoc_member_order: bysource
    default_role: literal
    napoleon_use_param: false
    napoleon_use_rtype: false
    napoleon_use_ivar: true
    nitpick_ignore_regex: [["py:.*", ".*"]] # Types in docstrings are prose, not links.
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_theme_options:
      navbar_persistent: []
      logo:
        text: mlsme
