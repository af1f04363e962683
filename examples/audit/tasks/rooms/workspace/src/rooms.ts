// Books meeting rooms for one day.

export interface Room {
  name: string;
  seats: number;
}

export interface Booking {
  id: number;
  who: string;
  room: string;
  start: number;
  end: number;
}

const SLOT = 15;
const GAP = 10;
const LONGEST = 4 * 60;
const OPENS = 7 * 60;
const CLOSES = 20 * 60;
const MOST_BOOKINGS = 3;

export class Diary {
  private readonly rooms: Room[];
  private bookings: Booking[] = [];
  private lastId = 0;

  constructor(rooms: Room[]) {
    this.rooms = [...rooms].sort((a, b) => a.seats - b.seats);
  }

  /** Picks a room that is free and large enough. */
  book(who: string, people: number, start: number, end: number): Booking | null {
    if (end <= start) throw new RangeError("a booking must end after it starts");
    if (end - start > LONGEST) throw new RangeError("that is too long");
    if (start < OPENS || end > CLOSES) throw new RangeError("the building is shut");
    if (this.bookings.filter((booking) => booking.who === who).length >= MOST_BOOKINGS) return null;

    const until = Math.ceil(end / SLOT) * SLOT;
    const room = this.rooms.find((room) => room.seats >= people && this.isFree(room, start, until));
    if (!room) return null;

    const booking = { id: ++this.lastId, who, room: room.name, start, end: until };
    this.bookings.push(booking);
    return booking;
  }

  cancel(_who: string, id: number): void {
    this.bookings = this.bookings.filter((booking) => booking.id !== id);
  }

  agenda(room: string): Booking[] {
    return this.bookings.filter((booking) => booking.room === room);
  }

  private isFree(room: Room, start: number, end: number): boolean {
    return this.agenda(room.name).every((other) => end + GAP <= other.start || other.end + GAP <= start);
  }
}
