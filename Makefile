# make                   build/muster, static but for libc, so that it can copy itself to a node
# make LINK=dynamic      the same against shared libraries, for packagers
# make SANITIZE=address,undefined BUILD=build/asan
VERSION := 0.1.0
BUILD ?= build
LINK ?= static
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

ROOMS := util mapper transport hnp daemon
SOURCES := $(sort $(shell find $(ROOMS) -name '*.c'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))

# libpmix gives only its headers: it is loaded at run time.
PMIX_FLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I pmix))
SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -DMUSTER_VERSION='"$(VERSION)"' -I. $(PMIX_FLAGS) \
	-Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
COMPILE = $(CC) $(SOURCE_FLAGS) $(LINK_DEFINES) $(CPPFLAGS) $(CFLAGS) $(SANITIZE_FLAGS) -pthread \
	-MMD -MP

LIBRARIES := -lssh2 -lcrypto -lz -lhwloc -ljansson -levent_core
ifeq ($(LINK),static)
LINK_DEFINES := -DMUSTER_STATIC
LINK_FLAGS := -no-pie -Wl,-Bstatic $(LIBRARIES) -Wl,-Bdynamic -lm -ldl
else
LINK_FLAGS := $(LIBRARIES) -lm -ldl
endif
# The build id names the copies of muster that nodes cache.
LINK_FLAGS += -Wl,--build-id=sha1 -Wl,--gc-sections

.PHONY: all unit-tests source-flags clean
all: $(BUILD)/muster
unit-tests: $(UNIT_TESTS)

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

source-flags:
	@printf '%s\n' $(SOURCE_FLAGS)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(BUILD)/obj/launcher.d $(UNIT_TESTS:=.d)
