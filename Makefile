# make                   build/muster, static but for libc, so that it can copy itself to a node
# make LINK=dynamic      the same against shared libraries; the default without static ones
# make WERROR=1          fail on a warning, as the tests' builds do
# make SANITIZE=address,undefined BUILD=build/asan
# make fuzz              each libFuzzer target for FUZZ_SECONDS; `make fuzz FUZZERS=frames` for one
# make bench             muster against other launchers on the test cluster; takes BENCH_FLAGS
VERSION := 0.2.0
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
MPICC ?= mpicc
# A libpmix to build in, compressed with zstd. packaging/release gives one.
LIBPMIX ?=
FUZZ_SECONDS ?= 3
FUZZ_SEED ?= 1
# build.sh writes this when it takes tools and libraries from conda-forge.
-include $(BUILD)/config.mk

LAYERS := util mapper transport ship cli client hnp keeper daemon
SOURCES := $(sort $(shell find $(wildcard $(LAYERS)) -name '*.c'))
HASHED := $(sort launcher.c $(shell find $(wildcard $(LAYERS) shims) -name '*.[ch]') \
	$(wildcard shims/*.py))
HASH_FLAG = -DMUSTER_SOURCE_HASH='"$(shell cat $(HASHED) | sha256sum | cut -c1-12)"'
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
SHIMS := $(patsubst %.c,$(BUILD)/%.so,$(wildcard shims/*.c))
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

LIBRARIES := 'libssh2 >= 1.9' 'libcrypto >= 1.1.1' 'hwloc >= 2.1' jansson libevent_core \
	'libzstd >= 1.4'
# libpmix and libdw give only their headers: they are loaded at run time.
HEADERS := $(LIBRARIES) 'pmix >= 4' libdw
pkg_config = $(shell $(PKG_CONFIG) --silence-errors $1)
INCLUDES := $(patsubst -I%,%,$(call pkg_config,--cflags-only-I $(HEADERS)))

# Debian 11's pkg-config files misplace the headers of libpmix, and omit libssh2's libgcrypt.
INCLUDES += $(wildcard $(call pkg_config,--variable=libdir pmix)/pmix2/include)
GCRYPT = $(if $(filter -lssl,$(call pkg_config,--static --libs libssh2)),, \
	$(call pkg_config,--static --libs libgcrypt))

# Old gccs take a nested compound literal for missing fields.
STRICTNESS := $(if $(WERROR),-Werror,-Wno-missing-field-initializers)
SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -DMUSTER_VERSION='"$(VERSION)"' -I. \
	$(addprefix -isystem ,$(INCLUDES)) \
	-Wall -Wextra $(STRICTNESS) -Wshadow -Wstrict-prototypes -Wmissing-prototypes
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
COMPILE = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE_FLAGS) -pthread \
	-MMD -MP

# glibc stays shared. libudev has no static form, and util/os/stubs.c takes its place.
NEVER_STATIC := -lc -lm -ldl -lrt -lpthread -ludev
ARCHIVES = $(filter-out $(NEVER_STATIC),$(call pkg_config,--static --libs $(LIBRARIES)) $(GCRYPT))
# transport/ssh/client/keystream.c speeds up the cipher of a static libssh2.
KEYSTREAM := -Wl,--wrap=EVP_Cipher,--wrap=EVP_CIPHER_CTX_free,-u,__wrap_EVP_Cipher
LINK_static = -no-pie -Wl,-u,udev_new $(KEYSTREAM) -Wl,-Bstatic,--start-group $(ARCHIVES) \
	-Wl,--end-group,-Bdynamic,--as-needed -lc
LINK_dynamic = $(call pkg_config,--libs $(LIBRARIES))
LINK ?= $(shell echo 'int main(void) { return 0; }' | $(CC) $(LDFLAGS) -x c - -o /dev/null \
	$(LINK_static) 2>/dev/null && echo static || echo dynamic)
# The build id names the copies of muster that nodes cache.
LINK_FLAGS = $(or $(LINK_$(LINK)),$(error LINK must be static or dynamic)) \
	-lm -ldl -Wl,--build-id=sha1 -Wl,--gc-sections
# With gcc's shared runtimes, UBSan beside ASan ignores log_path, and a daemon's report is lost.
ifneq ($(SANITIZE),)
LINK_FLAGS += $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan -static-libtsan)
endif

.PHONY: all unit-tests examples fuzz fuzz-runs bench source-flags version libraries clean
all: $(BUILD)/muster
unit-tests: $(UNIT_TESTS)
examples: $(EXAMPLES)

# Debuggers must find the MPIR symbols in a stripped binary too.
$(BUILD)/muster: $(BUILD)/obj/launcher.o $(BUILD)/libmuster.a
	$(CC) $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LINK_FLAGS) \
		-Wl,--dynamic-list=hnp/server/mpir.symbols
ifeq ($(origin LINK),file)
	@[ $(LINK) = static ] || printf '%s\n' >&2 \
		'Some static libraries are missing, so $@ uses shared ones. It sends them along to' \
		'hosts that lack them.'
endif

$(BUILD)/libmuster.a: $(OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

libraries:
	@$(PKG_CONFIG) --print-errors --exists $(HEADERS)

$(BUILD)/obj/%.o: %.c | libraries
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# Linked against no libc, so that they load into a program built for any.
$(BUILD)/shims/%.so: shims/%.c
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) -Os -s -fPIC -shared -nostdlib -fno-stack-protector -U_FORTIFY_SOURCE \
		-MMD -MP -o $@ $< $(SHIM_LIBRARIES)

# Before glibc 2.34, dlsym() is there.
$(SHIMS): SHIM_LIBRARIES = -Wl,--no-as-needed -l:libdl.so.2

$(BUILD)/obj/util/version.o: $(HASHED)
$(BUILD)/obj/util/version.o: COMPILE += $(HASH_FLAG)

$(BUILD)/obj/ship/scan/python.o: shims/describe.py
$(BUILD)/obj/keeper/files/rewrite.o: shims/moved_paths.py
$(BUILD)/obj/keeper/pmix/library.o: $(LIBPMIX)
$(BUILD)/obj/keeper/pmix/library.o: COMPILE += $(if $(LIBPMIX),-DMUSTER_LIBPMIX='"$(LIBPMIX)"')
$(BUILD)/obj/keeper/start/shims.o: $(SHIMS)
$(BUILD)/obj/keeper/start/shims.o: COMPILE += -Wa,-I$(BUILD)/shims

$(BUILD)/unit/%: tests/unit/%.c $(BUILD)/libmuster.a
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) -o $@ $< $(BUILD)/libmuster.a -lcmocka $(LINK_FLAGS)

$(BUILD)/examples/%: examples/%.c
	@mkdir -p $(@D)
	$(MPICC) $(CFLAGS) -o $@ $<

fuzz:
	@$(MAKE) fuzz-runs CC=clang CFLAGS='-O1 -g' BUILD=$(BUILD)/fuzz \
		SANITIZE=address,undefined,fuzzer-no-link

fuzz-runs: $(FUZZERS:%=fuzz-run-%)
	@echo '$(words $^) passed, 0 failed'

.PRECIOUS: $(BUILD)/fuzz_%
$(BUILD)/fuzz_%: tests/fuzz/fuzz_%.c $(BUILD)/libmuster.a
	$(COMPILE) -fsanitize=fuzzer $(LDFLAGS) -o $@ $< $(BUILD)/libmuster.a $(LINK_FLAGS)

# A target starts from the files in tests/fuzz/seeds/NAME and the words in tests/fuzz/NAME.dict.
fuzz-run-%: $(BUILD)/fuzz_%
	@rm -rf $<.corpus && mkdir $<.corpus
	$< -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$<. \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) $<.corpus \
		$(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(tail -n 1 $<.log)"

$(BUILD)/bench/%: bench/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) -o $@ $< $(LINK_FLAGS)

# The floor takes only keystream.c from the library, so that its cipher is as fast as muster's.
$(BUILD)/bench/core $(BUILD)/bench/floor: $(BUILD)/bench/%: bench/%.c $(BUILD)/libmuster.a
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) -o $@ $< $(BUILD)/libmuster.a $(LINK_FLAGS)

bench: $(BUILD)/muster $(addprefix $(BUILD)/bench/,floor exchange pingpong core)
	bench/run $(BUILD) $(BENCH_FLAGS)

source-flags:
	@printf '%s\n' $(SOURCE_FLAGS) $(HASH_FLAG)

version:
	@echo $(VERSION)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(BUILD)/obj/launcher.d $(UNIT_TESTS:=.d) $(SHIMS:.so=.d)
-include $(FUZZERS:%=$(BUILD)/fuzz_%.d)
-include packaging/*.mk
