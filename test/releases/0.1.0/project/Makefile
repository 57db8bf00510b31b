# Builds program.c with both models as static libraries.
include tensorc.mk

CFLAGS = -std=c99 -Wall -Werror
TENSORC_FLAGS = -mcpu=x86-64 -mattr=+sse3 --math=strict

$(call tensorc_add_model,build/libdigits.a,digits.onnx,-O1 --weights build/digits.weights)
$(call tensorc_add_model,build/libmodel.a,custom.onnx,@custom.flags)

build/program: program.c build/digits.h build/model.h build/libdigits.a build/libmodel.a
	$(CC) $(CFLAGS) -Ibuild $< $(filter %.a,$^) $(TENSORC_LDLIBS) -o $@

build/libmodel.a: kernels.o

kernels.o: kernels.c
	$(CC) $(CFLAGS) -fPIC -I$(dir $(TENSORC))../include -c $< -o $@
