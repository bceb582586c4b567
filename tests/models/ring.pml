/* transport/ring.hpp: packets of one or two lines, whose payload may look like a stamp of the next lap.
 * The reader must get each packet once, whole and in order. With BROKEN, the writer wipes nothing. */
#define LINES 4
#define PACKETS 7

byte first_word[LINES + 1];  /* one spare line */
byte number[LINES + 1];
byte length[LINES + 1];
byte head;

active proctype writer() {
    byte sent, position, lines, littered, at;
    do
    :: sent < PACKETS ->
        if :: lines = 1 :: lines = 2 fi;
        lines <= LINES - 1 - (position - head);
        at = position % LINES;
        sent++;
        if
        :: lines == 2 -> first_word[at + 1] = position + 1 + LINES + 1; number[at + 1] = sent
        :: else
        fi;
#ifndef BROKEN
        if
        :: littered > 0 -> first_word[(position + lines) % LINES] = position + lines
        :: else
        fi;
#endif
        littered = (lines == 2 -> LINES : (littered > 0 -> littered - 1 : 0));
        number[at] = sent;
        length[at] = lines;
        first_word[at] = position + 1;
        position = position + lines
    :: else -> break
    od
}

active proctype reader() {
    byte received, position, at;
    do
    :: received < PACKETS ->
        at = position % LINES;
        first_word[at] == position + 1;
        received++;
        assert(number[at] == received);
        assert(length[at] == 1 || number[at + 1] == received);
        position = position + length[at];
        head = position
    :: else -> break
    od
}
