# Builds the digit classifier in build/:
#
#   make
#   make CC="clang --target=aarch64-linux-gnu" LDFLAGS=-fuse-ld=lld
#
# Add -I PREFIX/include unless tensorc is installed in /usr or /usr/local.
include tensorc.mk

$(call tensorc_add_model,build/libdigits.a,../digits/digits.onnx)

build/classify: ../digits/classify.c build/digits.h build/libdigits.a
	$(CC) $(CFLAGS) $(LDFLAGS) -Ibuild $< build/libdigits.a $(TENSORC_LDLIBS) -o $@

.PHONY: clean
clean:
	rm -rf build
