# make                   build/muster, static but for libc, so that it can copy itself to a node
# make LINK=dynamic      the same against shared libraries, for packagers
# make WERROR=1          fail on a warning, as the tests' builds do
# make SANITIZE=address,undefined BUILD=build/asan
# make fuzz              each libFuzzer target for FUZZ_SECONDS; `make fuzz FUZZERS=frames` for one
# make bench             muster against other launchers on the test cluster; takes BENCH_FLAGS
VERSION := 0.1.0
BUILD ?= build
LINK ?= static
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
MPICC ?= mpicc
FUZZ_SECONDS ?= 3
FUZZ_SEED ?= 1

LAYERS := util mapper transport cli client hnp keeper daemon
SOURCES := $(sort $(shell find $(wildcard $(LAYERS)) -name '*.c'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

# libpmix gives only its headers: it is loaded at run time.
PMIX_FLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I pmix))
SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -DMUSTER_VERSION='"$(VERSION)"' -I. $(PMIX_FLAGS) \
	-Wall -Wextra $(if $(WERROR),-Werror) -Wshadow -Wstrict-prototypes -Wmissing-prototypes
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
COMPILE = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE_FLAGS) -pthread \
	-MMD -MP

LIBRARIES := -lssh2 -lcrypto -lz -lhwloc -ljansson -levent_core
ifeq ($(LINK),static)
LINK_FLAGS := -no-pie -Wl,-u,udev_new -Wl,-Bstatic $(LIBRARIES) -Wl,-Bdynamic,--as-needed -lc -lm -ldl
else
LINK_FLAGS := $(LIBRARIES) -lm -ldl
endif
# The build id names the copies of muster that nodes cache.
LINK_FLAGS += -Wl,--build-id=sha1 -Wl,--gc-sections
# With gcc's shared runtimes, UBSan beside ASan ignores log_path, and a daemon's report is lost.
ifneq ($(SANITIZE),)
LINK_FLAGS += $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan -static-libtsan)
endif

.PHONY: all unit-tests examples fuzz fuzz-runs bench source-flags clean
all: $(BUILD)/muster
unit-tests: $(UNIT_TESTS)
examples: $(EXAMPLES)

$(BUILD)/muster: $(BUILD)/obj/launcher.o $(BUILD)/libmuster.a
	$(CC) $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LINK_FLAGS)

$(BUILD)/libmuster.a: $(OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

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

bench: $(BUILD)/muster $(BUILD)/bench/floor $(BUILD)/bench/exchange
	bench/run $(BUILD) $(BENCH_FLAGS)

source-flags:
	@printf '%s\n' $(SOURCE_FLAGS)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(BUILD)/obj/launcher.d $(UNIT_TESTS:=.d)
-include $(FUZZERS:%=$(BUILD)/fuzz_%.d)
-include packaging/*.mk
