# The manual as plain text, which cli/manual.c embeds for `muster --help TOPIC`.
GROFF ?= groff

PAGES := $(sort $(wildcard man/*.[1-8]))
# No bold, underline or escapes. A language without patterns keeps words whole, for grep.
render = echo '.hla none' | LC_ALL=C $(GROFF) -mdoc -Tascii -P-cbou -Wbreak $1 - $< >$@.raw

# A page's text follows a line with a form feed, its name and its description. At a width of 999
# the description is one line. The page's own header and footer are left out.
$(BUILD)/manual/%.txt: man/% packaging/manual.mk | libraries
	@mkdir -p $(@D)
	@$(call render,-rLL=999n)
	@sed -n '/^NAME/{n;s/^ *[^ ]* -* /\f$(basename $*) /p;q;}' $@.raw >$@.new
	$(render)
	@sed '1,2d;$$d' $@.raw >>$@.new
	@rm $@.raw && mv $@.new $@

# The folder's own time tells of a page that is gone.
$(BUILD)/manual/pages.txt: $(PAGES:man/%=$(BUILD)/manual/%.txt) man
	cat $(filter %.txt,$^) >$@

$(BUILD)/obj/cli/manual.o: $(BUILD)/manual/pages.txt
$(BUILD)/obj/cli/manual.o: COMPILE += -Wa,-I$(BUILD)/manual
