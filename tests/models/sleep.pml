/* progress/sleeper.hpp: a waker whose store may stay in its buffer past its load of the bell, against a sleeper.
 * The sleeper must get every piece of work. With BROKEN, it does not fence the waker before its long sleep. */
#define PIECES 3

mtype = { awake, drowsy, blocked };
mtype state = awake;
byte buffered;   /* work that the waker has stored */
byte published;  /* as much of it as other cores see */
bool wanted;

active proctype store_buffer() {
end:
    do :: atomic { published != buffered -> published = buffered } od
}

active proctype waker() {
    do
    :: buffered < PIECES ->
        buffered++;
        if
        :: wanted -> atomic { published = buffered; wanted = false; state = awake }  /* under the bell's mutex */
        :: else
        fi
    :: else -> break
    od
}

inline change(from, to, changed) {
    atomic { changed = state == from; if :: changed -> state = to :: else fi }
}

active proctype sleeper() {
    byte taken;
    bool on;
    do
    :: taken == PIECES -> break
    :: taken < published -> taken++
    :: taken < PIECES ->
        state = drowsy;
        wanted = true;
        on = taken == published;
        if :: on -> change(drowsy, blocked, on) :: else fi;
        if :: on -> change(blocked, drowsy, on) :: else fi;  /* the nap ends, woken or not */
#ifndef BROKEN
        if :: on -> published = buffered :: else fi;
#endif
        on = on && taken == published;
        if :: on -> change(drowsy, blocked, on) :: else fi;
        if :: on -> state == awake :: else fi;
        wanted = false
    od
}
