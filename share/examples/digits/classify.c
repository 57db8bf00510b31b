/* Reads a digit with the library that tensorc makes from digits.onnx:
 *
 *   tensorc digits.onnx -o libdigits.so
 *   cc classify.c -L. -ldigits -o classify
 */
#include "digits.h"

#include <stdio.h>

enum { Side = digits_INPUT0_DIM3, Classes = digits_OUTPUT0_DIM1 };

static const char *const Drawing[Side] = {
    "  ####  ", //
    " ##  ## ", //
    "     ## ", //
    "   ###  ", //
    "    ### ", //
    "     ## ", //
    " ##  ## ", //
    "  ####  ",
};

int main(void) {
  float Image[Side][Side];
  for (int Row = 0; Row < Side; ++Row) {
    puts(Drawing[Row]);
    for (int Column = 0; Column < Side; ++Column)
      Image[Row][Column] = Drawing[Row][Column] == '#' ? 1.0F : 0.0F;
  }

  tensorc_session *Session = NULL;
  float Probabilities[Classes];
  if (digits_create(NULL, &Session) != TENSORC_OK ||
      digits_run(Session, /*batch=*/1, &Image[0][0], Probabilities) !=
          TENSORC_OK) {
    fprintf(stderr, "%s\n", digits_error(Session));
    digits_destroy(Session);
    return 1;
  }
  digits_destroy(Session);

  int Best = 0;
  for (int Digit = 1; Digit < Classes; ++Digit)
    if (Probabilities[Digit] > Probabilities[Best])
      Best = Digit;
  printf("This is a %d, with probability %.2f.\n", Best, Probabilities[Best]);
  return 0;
}
