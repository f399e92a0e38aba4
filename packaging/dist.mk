# make dist              build/muster-VERSION.tar.gz, from a clone or from such a tarball
DIST_NAME := muster-$(VERSION)
DIST_FILES := $(wildcard Makefile build.sh launcher.c LICENSE *.md .ci .clang-format .clang-tidy \
	.flake8 .gitignore $(LAYERS) bench docs examples man packaging shims tests)

.PHONY: dist
dist:
	@mkdir -p $(BUILD)
	tar --create --gzip --file $(BUILD)/$(DIST_NAME).tar.gz --transform 's,^,$(DIST_NAME)/,S' \
		--sort=name --owner=0 --group=0 --numeric-owner --mode=a+rX,go-w \
		--exclude=__pycache__ --exclude=.pytest_cache $(DIST_FILES)
