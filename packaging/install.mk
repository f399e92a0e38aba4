# make install           into PREFIX, below DESTDIR if that is set; install-strip without symbols
# make install-aliases   the same, and also under the names mpirun and mpiexec
# make uninstall         removes what those installed
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/muster
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
ZSH_COMPLETIONDIR ?= $(PREFIX)/share/zsh/site-functions
FISH_COMPLETIONDIR ?= $(PREFIX)/share/fish/vendor_completions.d
INSTALL ?= install

# A shell word for a path below DESTDIR. Some shells leave the ~ of PREFIX=~/.local to us.
staged = '$(subst ','\'',$(DESTDIR)$(if $(filter ~%,$(firstword $1)),$(subst ~,$(HOME),$1),$1))'
manual = $(call staged,$(MANDIR)/man$(subst .,,$(suffix $1))/$(notdir $1))

MANUALS := $(wildcard man/*.[1-8])
DOCUMENTS := README.md CHANGELOG.md SECURITY.md LICENSE packaging/THIRD-PARTY.md
ALIASES := mpirun mpiexec

# Runs a shell command for each of the aliases' links, with $link and the $target it should have.
each_alias = set -e; each() { link=$$1 target=$$2; $1; }; $(foreach name,$(ALIASES), \
	each $(call staged,$(BINDIR)/$(name)) muster; \
	each $(call staged,$(MANDIR)/man1/$(name).1) muster.1; \
	each $(call staged,$(COMPLETIONDIR)/$(name)) muster;)
is_our_link = [ "$$(readlink "$$link")" = "$$target" ]

.PHONY: install install-strip install-aliases uninstall
install: $(BUILD)/muster
	$(INSTALL) -D -m 755 $(INSTALL_STRIP) $< $(call staged,$(BINDIR)/muster)
	$(foreach page,$(MANUALS),$(INSTALL) -D -m 644 $(page) $(call manual,$(page)) &&) :
	$(INSTALL) -D -m 644 packaging/muster.bash $(call staged,$(COMPLETIONDIR)/muster)
	$(INSTALL) -D -m 644 packaging/muster.zsh $(call staged,$(ZSH_COMPLETIONDIR)/_muster)
	$(INSTALL) -D -m 644 packaging/muster.fish $(call staged,$(FISH_COMPLETIONDIR)/muster.fish)
	$(INSTALL) -D -m 644 -t $(call staged,$(DOCDIR)) $(DOCUMENTS)

install-strip: INSTALL_STRIP := -s
install-strip: install

install-aliases: install
	@$(call each_alias,if [ -e "$$link" -o -L "$$link" ] && ! $(is_our_link); then \
		echo "$$link belongs to another launcher; remove it or choose another PREFIX" >&2; \
		exit 1; fi)
	@$(call each_alias,ln -sfn "$$target" "$$link")

uninstall:
	@$(call each_alias,if $(is_our_link); then rm "$$link"; fi)
	rm -f $(call staged,$(BINDIR)/muster) $(call staged,$(COMPLETIONDIR)/muster) \
		$(call staged,$(ZSH_COMPLETIONDIR)/_muster) \
		$(call staged,$(FISH_COMPLETIONDIR)/muster.fish) \
		$(foreach page,$(MANUALS),$(call manual,$(page))) \
		$(foreach file,$(notdir $(DOCUMENTS)),$(call staged,$(DOCDIR)/$(file)))
	[ ! -d $(call staged,$(DOCDIR)) ] || rmdir --ignore-fail-on-non-empty $(call staged,$(DOCDIR))
