"""The main job, on local Spark: `make demo`. Jupytext opens this file as a notebook."""

# %%
# %load_ext jupyter_shipenv


# %%
# %%yarn_submit
def where(_):
    import nltk

    return nltk.__file__


print("A task imports", sc.range(1).map(where).first())  # noqa: F821

# %%
with open("shout.py", "w") as module:
    module.write(
        "from nltk import wordpunct_tokenize\nwords = lambda line: wordpunct_tokenize(line.upper())\n"
    )

# %%
# The running session gets the new module by itself.
import shout  # noqa: E402

print(sc.parallelize(["If it runs here,", "it runs there."]).flatMap(shout.words).collect())  # noqa: F821

# %%
# %shipenv stop
