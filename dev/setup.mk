# Installs what the tests need into SHIPENV_DEV, outside the checkout: see docs/contributing.md.

export SHIPENV_DEV ?= /var/tmp/shipenv-dev-$(shell id -u)
export CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
ifeq ($(CONDA),)
$(error Put conda, mamba or micromamba on PATH, or set CONDA to its path)
endif

TOOLS := $(SHIPENV_DEV)/tools
PRIVATE := $(SHIPENV_DEV)/private
ENVS := $(PRIVATE)/envs
SPARK_3 := 3.5.10
SPARK_4 := 4.3.0
SPARKS := spark3 spark4
REFERENCE_ENVS := tiny py38 small geo

export CONDA_PKGS_DIRS := $(PRIVATE)/pkgs
export PIP_INSTALL := $(ENVS)/dev/bin/uv pip install --quiet --compile-bytecode --link-mode copy \
	--cache-dir $(PRIVATE)/uv --python $(ENVS)/dev/bin/python
pip_install = $(subst $(ENVS)/dev/bin/python,$(ENVS)/$1/bin/python,$(PIP_INSTALL))

# Maven then trusts the certificates that the system's Java trusts, such as a company proxy's.
TRUST_STORE := $(wildcard /etc/ssl/certs/java/cacerts)
MAVEN := JAVA_HOME=$(TOOLS)/lib/jvm $(TOOLS)/bin/mvn --quiet --batch-mode \
	-Dmaven.repo.local=$(PRIVATE)/maven $(TRUST_STORE:%=-Djavax.net.ssl.trustStore=%)

# $(call step,NAME,FILES,STEPS BEFORE) declares the target NAME, whose recipe is $(NAME.recipe).
# Its stamp is named after the checksum of FILES, since their times mean nothing in a fresh clone.
define step
$1.stamp := $(SHIPENV_DEV)/stamps/$1@$(firstword $(shell cat $2 | cksum))$4
.PHONY: $1
$1: $$($1.stamp)
$$($1.stamp): | $$(foreach before,$3,$$($$(before).stamp))
	@mkdir -p $$(@D) $(ENVS) && rm -f $$(@D)/$1@*
	$$($1.recipe)
	@touch $$@
endef

define tools.recipe
dev/conda-env.sh $(TOOLS) dev/envs/tools.txt
dev/node-bin.sh $(SHIPENV_DEV)/bin
ln -sf $(addprefix $(TOOLS)/bin/,kinit klist kdestroy) $(SHIPENV_DEV)/bin
endef
$(eval $(call step,tools,dev/envs/tools.txt dev/node-bin.sh))

compiler.recipe = command -v cc || dev/conda-env.sh $(ENVS)/compiler dev/envs/compiler.txt
$(eval $(call step,compiler,dev/envs/compiler.txt))

define env-dev.recipe
dev/conda-env.sh $(ENVS)/dev dev/envs/dev.txt
$(PIP_INSTALL) -r dev/requirements.txt -r pyproject.toml
endef
$(eval $(call step,env-dev,dev/envs/dev.txt dev/requirements.txt pyproject.toml))

$(foreach name,tiny py38 ds,\
	$(eval env-$(name).recipe = dev/conda-env.sh $(ENVS)/$(name) dev/envs/$(name).txt)\
	$(eval $(call step,env-$(name),dev/envs/$(name).txt)))

# Kernels run in these two, so they also get the package's requirements.
$(foreach name,small geo,\
	$(eval env-$(name).recipe = dev/conda-env.sh $(ENVS)/$(name) dev/envs/$(name).txt \
		&& $(call pip_install,$(name)) -r pyproject.toml)\
	$(eval $(call step,env-$(name),dev/envs/$(name).txt pyproject.toml,env-dev)))

$(foreach major,3 4,\
	$(eval spark$(major).recipe = dev/spark-home.sh $(SHIPENV_DEV)/spark$(major) $(SPARK_$(major)))\
	$(eval $(call step,spark$(major),dev/spark-home.sh,env-dev,-$(SPARK_$(major)))))

quick-java.recipe = dev/quick-java.sh $(SHIPENV_DEV)/quick-java $(TOOLS)/lib/jvm $(SHIPENV_DEV)/spark3 $(ENVS)/dev/bin/python
$(eval $(call step,quick-java,dev/quick-java.sh dev/envs/tools.txt dev/spark-home.sh,tools spark3,-$(SPARK_3)))

jars = rm -rf $(SHIPENV_DEV)/$1 && $(MAVEN) --file dev/$1/pom.xml \
	org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
	-DincludeScope=runtime -DoutputDirectory=$(SHIPENV_DEV)/$1/jars

define hadoop.recipe
$(call jars,hadoop)
$(TOOLS)/lib/jvm/bin/javac -cp '$(SHIPENV_DEV)/hadoop/jars/*' -d $(SHIPENV_DEV)/hadoop/classes dev/hadoop/*.java
mkdir -p $(addprefix $(SHIPENV_DEV)/hadoop/classes/webapps/,hdfs datanode static)
endef
$(eval $(call step,hadoop,dev/hadoop/pom.xml dev/hadoop/*.java,tools))

livy.recipe = $(call jars,livy)
$(eval $(call step,livy,dev/livy/pom.xml,tools))

httpfs.recipe = $(call jars,httpfs)
$(eval $(call step,httpfs,dev/httpfs/pom.xml,tools))

s3a.recipe = $(call jars,s3a)
$(eval $(call step,s3a,dev/s3a/pom.xml,tools))

aws.recipe = dev/conda-env.sh $(SHIPENV_DEV)/aws dev/envs/aws.txt
$(eval $(call step,aws,dev/envs/aws.txt))

.PHONY: chromium
chromium:
	@dev/chromium.sh

hub.recipe = dev/conda-env.sh $(ENVS)/hub-proxy dev/envs/hub-proxy.txt
$(eval $(call step,hub,dev/envs/hub-proxy.txt))

node.recipe = dev/conda-env.sh $(ENVS)/node dev/envs/node.txt
$(eval $(call step,node,dev/envs/node.txt))

nltk-data.recipe = dev/nltk-data.sh $(PRIVATE)/nltk_data
$(eval $(call step,nltk-data,dev/nltk-data.sh))

.PHONY: setup
setup: env-dev tools compiler $(SPARKS) quick-java hadoop httpfs livy s3a aws chromium node hub nltk-data $(REFERENCE_ENVS:%=env-%)
