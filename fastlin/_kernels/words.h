/* Operations on 64-bit words for the text parser, with plain stand-ins for compilers that lack the builtins. */
#pragma once
#include <stdint.h>
#include <string.h>

/* Eight characters, the first in the lowest byte. */
static inline uint64_t fl_load_word(const unsigned char *text) {
    uint64_t word;
    memcpy(&word, text, 8);
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word;
}

#if defined(__GNUC__) && defined(__SIZEOF_INT128__) && !defined(FL_NO_BUILTINS)
#define fl_leading_zeros(word) __builtin_clzll(word)
#define fl_trailing_zeros(word) __builtin_ctzll(word)
#define fl_high_product(a, b) ((uint64_t)(((unsigned __int128)(a) * (b)) >> 64))
#else
static inline int fl_leading_zeros(uint64_t word) {
    int count = 0;
    for (; !(word >> 63); word <<= 1) count++;
    return count;
}
static inline int fl_trailing_zeros(uint64_t word) {
    int count = 0;
    for (; !(word & 1); word >>= 1) count++;
    return count;
}
static inline uint64_t fl_high_product(uint64_t a, uint64_t b) {
    uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
    uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
    return a1 * b1 + (middle >> 32) + ((a0 * b1 + (uint32_t)middle) >> 32);
}
#endif
