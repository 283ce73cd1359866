/* Prints the schema of kernel.h, with no library. */
#include <hvtrace/kernel.h>
#include <stdio.h>

const char *hvtrace_fill_schema_(char *out, size_t size, const char *text, const uint64_t *numbers,
                                 size_t count)
{
    (void)size, (void)count;
    for (; *text; text++)
        *text == 1 ? printf("%llu", (unsigned long long)*numbers++) : putchar(*text);
    return out;
}

int main(void)
{
    return !hvtrace_kernel_schema();
}
