// Runs two OpenCL models that are linked statically, on ordinary arrays.
#include "difference.h"
#include "digits.h"

#include <stdio.h>

int main(void) {
  float Image[8 * 8];
  float Scores[DIGITS_OUTPUT0_DIM1];
  uint16_t Three = 0x4200;
  uint16_t One = 0x3c00;
  uint16_t Two = 0;
  tensorc_session *Digits = NULL;
  tensorc_session *Difference = NULL;
  if (fread(Image, sizeof Image, 1, stdin) != 1 ||
      digits_create(NULL, &Digits) || difference_create(NULL, &Difference) ||
      digits_run(Digits, 1, Image, Scores) ||
      difference_run(Difference, 1, &Three, &One, &Two))
    return 1;
  fwrite(Scores, sizeof Scores, 1, stdout);
  fwrite(&Two, sizeof Two, 1, stdout);
  digits_destroy(Digits);
  difference_destroy(Difference);
  return 0;
}
